from functools import cache


@cache
def usable_cores() -> int:
    """Within this process's affinity and its container's quota, which `os.cpu_count` ignores."""
    import joblib  # slow to import

    return joblib.cpu_count()

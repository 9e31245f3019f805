"""Finding the recordings in a folder."""

from pathlib import Path

from ontal_models.errors import InputError

FEATURE_SUFFIX = ".npy"
VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        ("mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "flv", "wmv", "asf", "ogv", "mxf"),
        ("ts", "mts", "m2ts", "mpg", "mpeg", "vob", "dav", "gif", "y4m", "ivf"),
        ("h264", "264", "h265", "265", "hevc", "mjpeg", "mjpg"),
    )
    for suffix in suffixes
)


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() == FEATURE_SUFFIX


def find_recordings(folder: Path) -> dict[str, Path]:
    """Videos and feature files in a folder and below it, by id: the name without its suffix."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        wanted = is_feature_file(path) or path.suffix.lower() in VIDEO_SUFFIXES
        if hidden or not wanted or not path.is_file():
            continue
        if path.stem in found:
            raise InputError(
                f"{found[path.stem]} and {path} have the same video id, {path.stem!r}; "
                "rename or move one."
            )
        found[path.stem] = path
    if not found:
        raise InputError(f"{folder} holds no videos and no .npy features.")
    return found

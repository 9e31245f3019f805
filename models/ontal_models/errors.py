class InputError(Exception):
    """A user's mistake or unusable input. The message is one sentence that names the cause."""


def cause_of(error: Exception) -> str:
    """A library's error, short enough to go into one of our sentences."""
    return str(error).strip().partition("\n")[0].rstrip(".")

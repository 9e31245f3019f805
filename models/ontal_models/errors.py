class InputError(Exception):
    """A user's mistake or unusable input. The message is one sentence that names the cause."""

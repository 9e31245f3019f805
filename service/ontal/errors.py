"""Why the server refuses or ends a call. The RPC layer gives each its status code."""

from ontal_models.errors import InputError


class UnknownStream(InputError):
    pass


class StreamExists(InputError):
    pass


class StreamRemoved(InputError):
    pass


class OverCapacity(InputError):
    pass


class IdleTooLong(InputError):
    pass


class NotReady(InputError):
    """The request is sound, but the server's state must be mended first."""


class StoreDown(InputError):
    """The store cannot be reached or written. Trying again later is right."""


class CursorExpired(InputError):
    """Events after the cursor are no longer kept."""


class LeaseLost(InputError):
    """Another holder has taken over, so nothing more may be written."""


class CamerasInUse(NotReady):
    pass


class ServerStopping(InputError):
    def __init__(self) -> None:
        super().__init__("The server is stopping; resume when it is back.")

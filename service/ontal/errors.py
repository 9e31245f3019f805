"""Why the server refuses or ends a call. The RPC layer gives each its status code."""

from ontal_models.errors import InputError


class NotFound(InputError):
    pass


class UnknownStream(NotFound):
    def __init__(self, id: str) -> None:
        super().__init__(f"There is no stream {id[:200]!r}.")


class StreamExists(InputError):
    pass


class StreamRemoved(InputError):
    def __init__(self, id: str) -> None:
        super().__init__(f"The stream {id!r} was removed.")


class StreamMoved(InputError):
    def __init__(self) -> None:
        super().__init__("The camera is moving to a server with more room.")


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


class Interrupted(InputError):
    """The stream stops here, and its run goes on elsewhere or later from its checkpoint."""


class StreamTakenOver(Interrupted):
    def __init__(self) -> None:
        super().__init__("The stream was taken over by another server or call.")


class ServerStopping(InputError):
    def __init__(self) -> None:
        super().__init__("The server is stopping; resume when it is back.")

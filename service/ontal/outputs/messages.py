"""An event as every receiver gets it, and what a way of sending must offer."""

import json
import os
import ssl
from collections.abc import Awaitable, Callable
from typing import Protocol

from ontal.events.kinds import kind_of
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb

Send = Callable[[pb.Event], Awaitable[None]]


class Undelivered(Exception):
    """Its text is fit for a log. The receiver may have asked for a pause."""

    def __init__(self, reason: str, pause_seconds: float = 0.0) -> None:
        super().__init__(reason)
        self.pause_seconds = pause_seconds


class Sender(Protocol):
    longest_retry_seconds: float

    async def connect(self, deliver: Callable[[Send], Awaitable[None]]) -> None:
        """Run `deliver` over one connection, until either raises Undelivered."""


def message_id(event: pb.Event) -> str:
    """The same in every attempt. An event's own id is shared by its `started`."""
    return f"{event.run}-{event.sequence}"


def payload(event: pb.Event) -> bytes:
    message = {
        "id": message_id(event),
        "type": f"event.{kind_of(event)}",
        "timestamp": event.store_time.ToJsonString(),
        "data": to_dict(event),
    }
    return json.dumps(message, separators=(",", ":")).encode()


def describe(error: BaseException) -> str:
    """Without the library's own words, which may hold the URL."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ssl.SSLError):
        return "TLS failed, or its certificate is not trusted"
    if isinstance(error, OSError) and (error.errno or 0) > 0:
        return os.strerror(error.errno or 0)
    return type(error).__name__

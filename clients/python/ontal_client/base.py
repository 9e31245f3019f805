"""All of a client that does not wait: its channel, and the requests that it sends."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ontal_client.connection import CHANNEL_OPTIONS, RECONNECT_SECONDS, Tls, token_metadata
from ontal_client.filters import event_filter
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub


class BaseClient:
    address: str
    _grpc: Any  # grpc or grpc.aio

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        tls: Tls | None = None,
        reconnect_seconds: float = RECONNECT_SECONDS,
    ) -> None:
        """A push or subscription whose call breaks keeps trying for `reconnect_seconds`."""
        self.address = address
        self._reconnect_seconds = reconnect_seconds
        self._metadata = token_metadata(token)
        self._channel = (
            self._grpc.secure_channel(address, tls.credentials(), CHANNEL_OPTIONS)
            if tls
            else self._grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub: Any = OntalServiceStub(self._channel)

    def _with_token(self, method: Callable[..., Any]) -> Callable[..., Any]:
        return partial(method, metadata=self._metadata)


def watching(
    streams: Sequence[str], cursor: str, from_start: bool, snippets: bool, **conditions: Any
) -> pb.WatchRequest:
    filter = event_filter(streams, **conditions)
    return pb.WatchRequest(filter=filter, cursor=cursor, from_start=from_start, snippets=snippets)


def listing(
    streams: Sequence[str], cursor: str, page_size: int, **conditions: Any
) -> pb.ListEventsRequest:
    filter = event_filter(streams, **conditions)
    return pb.ListEventsRequest(filter=filter, cursor=cursor, page_size=page_size)

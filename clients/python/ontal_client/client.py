"""The blocking client."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import grpc

from ontal_client.connection import (
    CALL_TIMEOUT_SECONDS,
    CHANNEL_OPTIONS,
    PAGE_SIZE,
    SUBSCRIBED,
    OntalError,
    PushState,
    Tls,
    token_metadata,
    translate,
)
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub

Response = TypeVar("Response")


class Client:
    """A connection to one server, safe to share between threads. Failures raise OntalError."""

    def __init__(
        self, address: str = "127.0.0.1:50051", *, token: str | None = None, tls: Tls | None = None
    ) -> None:
        self.address = address
        self._metadata = token_metadata(token)
        self._channel = (
            grpc.secure_channel(address, tls.credentials(), CHANNEL_OPTIONS)
            if tls
            else grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub = OntalServiceStub(self._channel)

    def push(
        self,
        config: pb.StreamConfig,
        inputs: Iterable[pb.PushRequest],
        *,
        live: bool = False,
        snippets: bool = False,
        resume: pb.ResumePoint | None = None,
    ) -> "Push":
        """Iterate over the result to send `inputs` and receive events while they are sent."""
        opening = pb.PushOpen(config=config, live=live, snippets=snippets, resume=resume)
        return Push(self, opening, inputs)

    def watch(self, streams: Sequence[str] = (), *, snippets: bool = False) -> "Subscription":
        """Follow some streams, or all. No event after this call returns is missed."""
        request = pb.WatchRequest(filter=pb.EventFilter(streams=streams), snippets=snippets)
        call = self._stub.Watch(request, metadata=self._metadata)
        if SUBSCRIBED not in dict(call.initial_metadata() or ()):
            raise OntalError(call.code(), call.details())
        return Subscription(call)

    def add_stream(self, config: pb.StreamConfig, url: str) -> pb.Stream:
        return self._call(self._stub.AddStream, pb.AddStreamRequest(config=config, url=url)).stream

    def get_stream(self, id: str) -> pb.Stream:
        return self._call(self._stub.GetStream, pb.GetStreamRequest(id=id)).stream

    def list_streams(self) -> list[pb.Stream]:
        streams: list[pb.Stream] = []
        request = pb.ListStreamsRequest(page_size=PAGE_SIZE)
        while True:
            page = self._call(self._stub.ListStreams, request)
            streams += page.streams
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return streams

    def remove_stream(self, id: str) -> None:
        self._call(self._stub.RemoveStream, pb.RemoveStreamRequest(id=id))

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, method: Callable[..., Response], request: object) -> Response:
        try:
            return method(request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise translate(error) from None


class Push(PushState):
    """Yields a push's events, and its snippets if it asked. Leaving the loop ends the push."""

    def __init__(
        self, client: Client, opening: pb.PushOpen, inputs: Iterable[pb.PushRequest]
    ) -> None:
        self._client, self._opening, self._inputs = client, opening, inputs

    def __iter__(self) -> Iterator[pb.Event | pb.Snippet]:
        call = self._client._stub.Push(self._requests(), metadata=self._client._metadata)
        try:
            for response in call:
                if (output := self._take(response)) is not None:
                    yield output
        except grpc.RpcError as error:
            raise self._input_error or translate(error, self._resume) from None
        finally:
            call.cancel()
        if self._input_error:
            raise self._input_error

    def _requests(self) -> Iterator[pb.PushRequest]:
        yield pb.PushRequest(open=self._opening)
        try:
            yield from self._inputs
        except Exception as error:
            self._input_error = error


class Subscription:
    """Yields events as they happen, until `cancel` is called from any thread."""

    def __init__(self, call: Any) -> None:
        self._call = call
        self._cancelled = False

    def __iter__(self) -> Iterator[pb.Event | pb.Snippet]:
        try:
            for response in self._call:
                if name := response.WhichOneof("output"):
                    yield getattr(response, name)
        except grpc.RpcError as error:
            if not self._cancelled:
                raise translate(error) from None

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()

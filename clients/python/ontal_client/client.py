"""The blocking client."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import grpc

from ontal_client.base import BaseClient, listing, watching
from ontal_client.clips import Clips
from ontal_client.connection import (
    CALL_TIMEOUT_SECONDS,
    PAGE_SIZE,
    SUBSCRIBED,
    OntalError,
    failure,
    translate,
    translated,
)
from ontal_client.resuming import PushState, WatchState
from ontal_client.v1 import ontal_pb2 as pb

if TYPE_CHECKING:
    from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub

Response = TypeVar("Response")


class Client(BaseClient):
    """A connection to one server, safe to share between threads. Failures raise OntalError."""

    _grpc = grpc
    _stub: "OntalServiceStub"

    @cached_property
    def clips(self) -> Clips:
        return Clips(self._channel, self._metadata)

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
        start = self._with_token(self._stub.Push)
        return Push(start, opening, inputs, self._reconnect_seconds)

    def watch(
        self,
        streams: Sequence[str] = (),
        *,
        cursor: str = "",
        from_start: bool = False,
        snippets: bool = False,
        **conditions: Any,
    ) -> "Subscription":
        """Replay the log after `cursor` and follow it; by default, from now on.

        The conditions are those of `event_filter`.
        """
        request = watching(streams, cursor, from_start, snippets, **conditions)
        start = self._with_token(self._stub.Watch)
        subscription = Subscription(start, request, self._reconnect_seconds)
        subscription._subscribe()
        return subscription

    def list_events(
        self,
        streams: Sequence[str] = (),
        *,
        cursor: str = "",
        page_size: int = 100,
        **conditions: Any,
    ) -> pb.ListEventsResponse:
        """One page of the log. The next begins at its `cursor`, while it `has_more`."""
        request = listing(streams, cursor, page_size, **conditions)
        return self._call(self._stub.ListEvents, request)

    def events(
        self, streams: Sequence[str] = (), *, cursor: str = "", **conditions: Any
    ) -> Iterator[pb.Event]:
        """The stored events, oldest first, to the end of the log."""
        page = pb.ListEventsResponse(cursor=cursor, has_more=True)
        while page.has_more:
            page = self.list_events(streams, cursor=page.cursor, page_size=PAGE_SIZE, **conditions)
            yield from page.events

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
        with translated():
            return method(request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS)


class Push(PushState):
    """Yields a push's events, and its snippets if it asked. Leaving the loop ends the push."""

    def __init__(
        self,
        start: Callable[..., Any],
        opening: pb.PushOpen,
        inputs: Iterable[pb.PushRequest],
        reconnect_seconds: float,
    ) -> None:
        super().__init__(opening, reconnect_seconds)
        self._start, self._inputs = start, iter(inputs)
        self._reading = threading.Lock()  # a broken call's thread may still wait for an input
        self._reader: threading.Thread | None = None

    def __iter__(self) -> Iterator[pb.Event | pb.Snippet]:
        try:
            yield from self._call_until_done()
        finally:
            self._input_ended = True

    def _call_until_done(self) -> Iterator[pb.Event | pb.Snippet]:
        while True:
            answered, over = threading.Event(), threading.Event()
            call = self._start(self._requests(answered, over))
            try:
                for response in call:
                    output = self._take(response)
                    answered.set()
                    if output is not None:
                        yield output
                break
            except grpc.RpcError as error:
                pause = self._pause_after(translate(error))
            finally:
                over.set()
                answered.set()
                call.cancel()
            self._read_on_for(pause)
        if self._input_error:
            raise self._input_error

    def _requests(
        self, answered: threading.Event, over: threading.Event
    ) -> Iterator[pb.PushRequest]:
        yield pb.PushRequest(open=self._opening)
        answered.wait()  # the answer says where the input goes on from
        outbox = self._outbox
        while not over.is_set() and (not self._input_ended or outbox):
            if outbox:
                yield outbox.popleft()
                continue
            with self._reading:
                if not (outbox or self._input_ended or over.is_set()):
                    self._queue(self._read())

    def _read_on_for(self, seconds: float) -> None:
        def read_on() -> None:
            while self._must_read_on:
                with self._reading:
                    if not self._input_ended:
                        self._queue(self._read())

        if self._must_read_on and not (self._reader and self._reader.is_alive()):
            self._reader = threading.Thread(target=read_on, daemon=True)
            self._reader.start()
        time.sleep(seconds)

    def _read(self) -> pb.PushRequest | None:
        try:
            return next(self._inputs, None)
        except Exception as error:
            self._input_error = error
            return None


class Subscription(WatchState):
    """Yields events as they happen, until `cancel` is called from any thread."""

    def __iter__(self) -> Iterator[pb.Event | pb.Snippet]:
        is_broken = False
        while not self._cancelled:
            try:
                if is_broken:
                    self._subscribe()
                for response in () if self._cancelled else self._call:
                    if (output := self._take(response)) is not None:
                        yield output
                return
            except (grpc.RpcError, OntalError) as error:
                is_broken = True
                if not self._cancelled:
                    time.sleep(self._patience.pause_after(translate(error)))

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()

    def _subscribe(self) -> None:
        call = self._call = self._start(self._request)
        if (cursor := dict(call.initial_metadata() or ()).get(SUBSCRIBED)) is None:
            raise failure(call.code(), call.details())
        self._confirm(cursor)

"""The asyncio client. Its methods match those of the blocking client."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import grpc

from ontal_client.base import BaseClient, listing, watching
from ontal_client.clips import AsyncClips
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
    from ontal_client.v1.ontal_pb2_grpc import OntalServiceAsyncStub

Response = TypeVar("Response")
# grpc.aio's words in place of the real status, when a write meets a call that has just ended.
STATUS_LOST = "Internal error from Core"
MAX_REOPENINGS = 20
Inputs = Iterable[pb.PushRequest] | AsyncIterable[pb.PushRequest]


class AsyncClient(BaseClient):
    """A connection to one server. Failures raise OntalError."""

    _grpc = grpc.aio
    _stub: "OntalServiceAsyncStub"

    @cached_property
    def clips(self) -> AsyncClips:
        return AsyncClips(self._channel, self._metadata)

    def push(
        self,
        config: pb.StreamConfig,
        inputs: Inputs,
        *,
        live: bool = False,
        snippets: bool = False,
        resume: pb.ResumePoint | None = None,
    ) -> "AsyncPush":
        """Iterate over the result with `async for`. Blocking `inputs` are read in a thread."""
        opening = pb.PushOpen(config=config, live=live, snippets=snippets, resume=resume)
        start = self._with_token(self._stub.Push)
        return AsyncPush(start, opening, inputs, self._reconnect_seconds)

    async def watch(
        self,
        streams: Sequence[str] = (),
        *,
        cursor: str = "",
        from_start: bool = False,
        snippets: bool = False,
        **conditions: Any,
    ) -> "AsyncSubscription":
        """Replay the log after `cursor` and follow it; by default, from now on.

        The conditions are those of `event_filter`.
        """
        request = watching(streams, cursor, from_start, snippets, **conditions)
        start = self._with_token(self._stub.Watch)
        subscription = AsyncSubscription(start, request, self._reconnect_seconds)
        await subscription._subscribe()
        return subscription

    async def list_events(
        self,
        streams: Sequence[str] = (),
        *,
        cursor: str = "",
        page_size: int = 100,
        **conditions: Any,
    ) -> pb.ListEventsResponse:
        """One page of the log. The next begins at its `cursor`, while it `has_more`."""
        request = listing(streams, cursor, page_size, **conditions)
        return await self._call(self._stub.ListEvents, request)

    async def events(
        self, streams: Sequence[str] = (), *, cursor: str = "", **conditions: Any
    ) -> AsyncIterator[pb.Event]:
        """The stored events, oldest first, to the end of the log."""
        page = pb.ListEventsResponse(cursor=cursor, has_more=True)
        while page.has_more:
            page = await self.list_events(
                streams, cursor=page.cursor, page_size=PAGE_SIZE, **conditions
            )
            for event in page.events:
                yield event

    async def add_stream(self, config: pb.StreamConfig, url: str) -> pb.Stream:
        request = pb.AddStreamRequest(config=config, url=url)
        return (await self._call(self._stub.AddStream, request)).stream

    async def get_stream(self, id: str) -> pb.Stream:
        return (await self._call(self._stub.GetStream, pb.GetStreamRequest(id=id))).stream

    async def list_streams(self) -> list[pb.Stream]:
        streams: list[pb.Stream] = []
        request = pb.ListStreamsRequest(page_size=PAGE_SIZE)
        while True:
            page = await self._call(self._stub.ListStreams, request)
            streams += page.streams
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return streams

    async def remove_stream(self, id: str) -> None:
        await self._call(self._stub.RemoveStream, pb.RemoveStreamRequest(id=id))

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _call(self, method: Callable[..., Awaitable[Response]], request: object) -> Response:
        with translated():
            return await method(request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS)


class AsyncPush(PushState):
    """Yields a push's events, and its snippets if it asked. Leaving the loop ends the push."""

    def __init__(
        self,
        start: Callable[..., Any],
        opening: pb.PushOpen,
        inputs: Inputs,
        reconnect_seconds: float = 0,
    ) -> None:
        super().__init__(opening, reconnect_seconds)
        self._start, self._inputs = start, _read(inputs)
        self._reading: asyncio.Task[None] | None = None  # it outlives a call that breaks

    async def __aiter__(self) -> AsyncIterator[pb.Event | pb.Snippet]:
        reader: asyncio.Task[None] | None = None
        reopenings = 0
        try:
            while True:
                answered = asyncio.Event()
                call = self._start(self._requests(answered))
                try:
                    async for response in call:
                        output = self._take(response)
                        answered.set()
                        if output is not None:
                            yield output
                    break
                except grpc.RpcError as error:
                    failed = translate(error)
                    if str(failed) == STATUS_LOST:
                        if self.opened is None and reopenings < MAX_REOPENINGS:
                            reopenings += 1
                            continue  # the refusal will come again
                        failed = OntalError(grpc.StatusCode.UNAVAILABLE, "The push broke off.")
                    pause = self._pause_after(failed)
                except Exception as error:
                    raise self._input_error or error from None
                finally:
                    call.cancel()
                if reader is None or reader.done():
                    reader = asyncio.create_task(self._read_on())
                await asyncio.sleep(pause)
        finally:
            for task in filter(None, (reader, self._reading)):
                task.cancel()
        if self._input_error:
            raise self._input_error

    async def _requests(self, answered: asyncio.Event) -> AsyncIterator[pb.PushRequest]:
        yield pb.PushRequest(open=self._opening)
        await answered.wait()  # the answer says where the input goes on from
        outbox = self._outbox
        while outbox is self._outbox and (outbox or not self._input_ended):
            if outbox:
                yield outbox.popleft()
            else:
                await self._read_next()

    async def _read_on(self) -> None:
        while self._must_read_on:
            await self._read_next()

    async def _read_next(self) -> None:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_one())
        await asyncio.shield(self._reading)

    async def _read_one(self) -> None:
        try:
            self._queue(await anext(self._inputs, None))
        except Exception as error:
            self._input_error = error
            self._queue(None)


async def _read(inputs: Inputs) -> AsyncIterator[pb.PushRequest]:
    if isinstance(inputs, AsyncIterable):
        async for request in inputs:
            yield request
        return
    thread = ThreadPoolExecutor(1)  # live inputs block for long, and would fill a shared pool
    try:
        requests, run = iter(inputs), asyncio.get_running_loop().run_in_executor
        while (read := await run(thread, next, requests, None)) is not None:
            yield read
    finally:
        thread.shutdown(wait=False)


class AsyncSubscription(WatchState):
    """Yields events as they happen, until `cancel` is called."""

    async def __aiter__(self) -> AsyncIterator[pb.Event | pb.Snippet]:
        is_broken = False
        while not self._cancelled:
            try:
                if is_broken:
                    await self._subscribe()
                async for response in self._call:
                    if (output := self._take(response)) is not None:
                        yield output
                return
            except (grpc.RpcError, OntalError) as error:
                is_broken = True
                if not self._cancelled:
                    await asyncio.sleep(self._patience.pause_after(translate(error)))
            except asyncio.CancelledError:
                if not self._cancelled:
                    raise

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()

    async def _subscribe(self) -> None:
        call = self._call = self._start(self._request)
        if (cursor := (await call.initial_metadata()).get(SUBSCRIBED)) is None:
            raise failure(await call.code(), await call.details())
        self._confirm(cursor)

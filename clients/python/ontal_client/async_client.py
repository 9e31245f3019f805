"""The asyncio client. Its methods match those of the blocking client."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
Inputs = Iterable[pb.PushRequest] | AsyncIterable[pb.PushRequest]


class AsyncClient:
    """A connection to one server. Failures raise OntalError."""

    def __init__(
        self, address: str = "127.0.0.1:50051", *, token: str | None = None, tls: Tls | None = None
    ) -> None:
        self.address = address
        self._metadata = token_metadata(token)
        self._channel = (
            grpc.aio.secure_channel(address, tls.credentials(), CHANNEL_OPTIONS)
            if tls
            else grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub = OntalServiceStub(self._channel)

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
        return AsyncPush(partial(self._stub.Push, metadata=self._metadata), opening, inputs)

    async def watch(
        self, streams: Sequence[str] = (), *, snippets: bool = False
    ) -> "AsyncSubscription":
        """Follow some streams, or all. No event after this call returns is missed."""
        request = pb.WatchRequest(filter=pb.EventFilter(streams=streams), snippets=snippets)
        call = self._stub.Watch(request, metadata=self._metadata)
        if SUBSCRIBED not in await call.initial_metadata():
            raise OntalError(await call.code(), await call.details())
        return AsyncSubscription(call)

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
        try:
            return await method(request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise translate(error) from None


class AsyncPush(PushState):
    """Yields a push's events, and its snippets if it asked. Leaving the loop ends the push."""

    def __init__(self, start: Callable[..., Any], opening: pb.PushOpen, inputs: Inputs) -> None:
        self._start, self._opening, self._inputs = start, opening, inputs

    async def __aiter__(self) -> AsyncIterator[pb.Event | pb.Snippet]:
        call = self._start(self._requests())
        try:
            async for response in call:
                if (output := self._take(response)) is not None:
                    yield output
        except grpc.RpcError as error:
            raise self._input_error or translate(error, self._resume) from None
        except Exception as error:
            raise self._input_error or error from None
        finally:
            call.cancel()
        if self._input_error:
            raise self._input_error

    async def _requests(self) -> AsyncIterator[pb.PushRequest]:
        yield pb.PushRequest(open=self._opening)
        thread = ThreadPoolExecutor(1)  # live inputs block for long, and would fill a shared pool
        try:
            if isinstance(self._inputs, AsyncIterable):
                async for request in self._inputs:
                    yield request
            else:
                inputs, run = iter(self._inputs), asyncio.get_running_loop().run_in_executor
                while (read := await run(thread, next, inputs, None)) is not None:
                    yield read
        except Exception as error:
            self._input_error = error
        finally:
            thread.shutdown(wait=False)


class AsyncSubscription:
    """Yields events as they happen, until `cancel` is called."""

    def __init__(self, call: Any) -> None:
        self._call = call
        self._cancelled = False

    async def __aiter__(self) -> AsyncIterator[pb.Event | pb.Snippet]:
        try:
            async for response in self._call:
                if name := response.WhichOneof("output"):
                    yield getattr(response, name)
        except grpc.RpcError as error:
            raise translate(error) from None
        except asyncio.CancelledError:
            if not self._cancelled:
                raise

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()

"""The methods of OntalService."""

import asyncio
from collections.abc import AsyncIterator

import grpc

from ontal.errors import UnknownStream
from ontal.ingest.cameras import Cameras
from ontal.ingest.push import Push
from ontal.ingest.streams import Streams
from ontal.rpc.status import status_codes
from ontal.rpc.watching import watch
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceServicer

Context = grpc.aio.ServicerContext
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 100, 1000


class Servicer(OntalServiceServicer):
    """Streaming methods write instead of yielding, so that a cancelled call cleans up at once."""

    def __init__(self, streams: Streams, cameras: Cameras) -> None:
        self._streams, self._cameras = streams, cameras

    async def Push(self, requests: AsyncIterator[pb.PushRequest], context: Context) -> None:  # type: ignore[override]
        async with status_codes(context):
            push = Push(self._streams, aiter(requests))
            try:
                async for response in push:
                    await context.write(response)
            finally:
                push.cancel()

    async def Watch(self, request: pb.WatchRequest, context: Context) -> None:  # type: ignore[override]
        async with status_codes(context):
            await watch(self._streams.pipeline, request, context)

    async def ListEvents(
        self, request: pb.ListEventsRequest, context: Context
    ) -> pb.ListEventsResponse:
        async with status_codes(context):
            size = _page_size(request.page_size)
            page = await self._streams.pipeline.log.read(request.cursor, request.filter, size)
            return pb.ListEventsResponse(**vars(page))

    async def AddStream(
        self, request: pb.AddStreamRequest, context: Context
    ) -> pb.AddStreamResponse:
        async with status_codes(context):
            # A caller that leaves must not stop a change halfway to the store.
            return pb.AddStreamResponse(stream=await asyncio.shield(self._cameras.add(request)))

    async def GetStream(
        self, request: pb.GetStreamRequest, context: Context
    ) -> pb.GetStreamResponse:
        async with status_codes(context):
            if stream := (await self._cameras.describe()).get(request.id):
                return pb.GetStreamResponse(stream=stream)
            raise UnknownStream(request.id)

    async def ListStreams(
        self, request: pb.ListStreamsRequest, context: Context
    ) -> pb.ListStreamsResponse:
        size, streams = _page_size(request.page_size), await self._cameras.describe()
        later = sorted(id for id in streams if id > request.page_token)
        return pb.ListStreamsResponse(
            streams=[streams[id] for id in later[:size]],
            next_page_token=later[size - 1] if len(later) > size else "",
        )

    async def RemoveStream(
        self, request: pb.RemoveStreamRequest, context: Context
    ) -> pb.RemoveStreamResponse:
        async with status_codes(context):
            await asyncio.shield(self._cameras.remove(request.id))
            return pb.RemoveStreamResponse()


def _page_size(asked: int) -> int:
    return min(asked or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)

"""The methods of OntalService, and the status code of each refusal."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from ontal import errors
from ontal.ingest.cameras import Cameras
from ontal.ingest.push import Push
from ontal.ingest.streams import Streams
from ontal_client.connection import SUBSCRIBED
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceServicer
from ontal_models.errors import InputError
from ontal_models.registry.store import UnknownModel

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext
# Any other InputError is INVALID_ARGUMENT.
STATUS_CODES: dict[type[InputError], grpc.StatusCode] = {
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    errors.UnknownStream: grpc.StatusCode.NOT_FOUND,
    errors.StreamExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.StreamRemoved: grpc.StatusCode.ABORTED,
    errors.OverCapacity: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.IdleTooLong: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.NotReady: grpc.StatusCode.FAILED_PRECONDITION,
    errors.CamerasInUse: grpc.StatusCode.FAILED_PRECONDITION,
    errors.ServerStopping: grpc.StatusCode.UNAVAILABLE,
}
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 100, 1000
MAX_DETAILS_LENGTH = 800  # clients drop trailers of more than a few kilobytes


@asynccontextmanager
async def _status_codes(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except InputError as error:
        code = STATUS_CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
        await context.abort(code, str(error)[:MAX_DETAILS_LENGTH])
    except grpc.aio.InternalError:  # the client left while we wrote
        raise
    except Exception:
        log.exception("A call failed.")
        await context.abort(grpc.StatusCode.INTERNAL, "The server failed; its log has the cause.")


class Servicer(OntalServiceServicer):
    """Streaming methods write instead of yielding, so that a cancelled call cleans up at once."""

    def __init__(self, streams: Streams, cameras: Cameras) -> None:
        self._streams, self._cameras = streams, cameras

    async def Push(self, requests: AsyncIterator[pb.PushRequest], context: Context) -> None:  # type: ignore[override]
        async with _status_codes(context):
            push = Push(self._streams, aiter(requests))
            try:
                async for response in push:
                    await context.write(response)
            finally:
                push.cancel()

    async def Watch(self, request: pb.WatchRequest, context: Context) -> None:  # type: ignore[override]
        subscriptions = self._streams.pipeline.subscriptions
        async with _status_codes(context):
            with subscriptions.subscribe(request.filter.streams, request.snippets) as subscriber:
                await context.send_initial_metadata([(SUBSCRIBED, "true")])
                async for message in subscriber.unread:
                    if isinstance(message, pb.Event):
                        await context.write(pb.WatchResponse(event=message))
                    else:
                        await context.write(pb.WatchResponse(snippet=message))

    async def AddStream(
        self, request: pb.AddStreamRequest, context: Context
    ) -> pb.AddStreamResponse:
        async with _status_codes(context):
            # A caller that leaves must not stop a change halfway to the disk.
            stream = await asyncio.shield(self._cameras.add(request))
            return pb.AddStreamResponse(stream=stream.describe())

    async def GetStream(
        self, request: pb.GetStreamRequest, context: Context
    ) -> pb.GetStreamResponse:
        async with _status_codes(context):
            return pb.GetStreamResponse(stream=self._streams.get(request.id).describe())

    async def ListStreams(
        self, request: pb.ListStreamsRequest, context: Context
    ) -> pb.ListStreamsResponse:
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        later = [stream for stream in self._streams if stream.config.id > request.page_token]
        return pb.ListStreamsResponse(
            streams=[stream.describe() for stream in later[:size]],
            next_page_token=later[size - 1].config.id if len(later) > size else "",
        )

    async def RemoveStream(
        self, request: pb.RemoveStreamRequest, context: Context
    ) -> pb.RemoveStreamResponse:
        async with _status_codes(context):
            await asyncio.shield(self._cameras.remove(request.id))
            return pb.RemoveStreamResponse()

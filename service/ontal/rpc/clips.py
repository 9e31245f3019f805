"""The methods of ClipService."""

import grpc

from ontal.clips.folder import BROWSER, ORIGINAL, THUMBNAIL
from ontal.clips.service import Clips
from ontal.rpc.status import status_codes
from ontal_client.v1 import clips_pb2 as pb
from ontal_client.v1.clips_pb2_grpc import ClipServiceServicer
from ontal_models.errors import InputError

Context = grpc.aio.ServicerContext
SUFFIXES = {
    pb.CLIP_FILE_UNSPECIFIED: ORIGINAL,
    pb.CLIP_FILE_ORIGINAL: ORIGINAL,
    pb.CLIP_FILE_BROWSER: BROWSER,
    pb.CLIP_FILE_THUMBNAIL: THUMBNAIL,
}


class ClipServicer(ClipServiceServicer):
    def __init__(self, clips: Clips) -> None:
        self._clips = clips

    async def GetClip(self, request: pb.GetClipRequest, context: Context) -> pb.GetClipResponse:
        async with status_codes(context):
            return pb.GetClipResponse(clip=await self._clips.get(request.id, request.wait_seconds))

    async def ListClips(
        self, request: pb.ListClipsRequest, context: Context
    ) -> pb.ListClipsResponse:
        async with status_codes(context):
            return await self._clips.page(request)

    async def ReadClip(self, request: pb.ReadClipRequest, context: Context) -> None:  # type: ignore[override]
        async with status_codes(context):
            if request.file not in SUFFIXES:
                raise InputError(f"A clip has no file of kind {request.file}.")
            name, size = await self._clips.open(request.id, SUFFIXES[request.file])
            if request.offset >= size:
                raise InputError(f"The offset {request.offset} is beyond the file's {size} bytes.")
            end = min(size, request.offset + (request.length or size))
            async for data in self._clips.read(name, request.offset, end):
                await context.write(pb.ReadClipResponse(data=data, size_bytes=size))

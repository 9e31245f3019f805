"""Highlight clips, as `client.clips`. A clip's id is that of its event."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import grpc

from ontal_client.connection import CALL_TIMEOUT_SECONDS, translated
from ontal_client.v1 import clips_pb2 as pb
from ontal_client.v1.clips_pb2_grpc import ClipServiceStub

File = Literal["original", "browser", "thumbnail"]
Metadata = tuple[tuple[str, str], ...]

PAGE_SIZE = 500


class Clips:
    def __init__(self, channel: grpc.Channel, metadata: Metadata) -> None:
        self._stub, self._metadata = ClipServiceStub(channel), metadata

    def get(self, id: str, *, wait_seconds: float = 0) -> pb.Clip:
        """An event comes before its clip, whose post-roll may still have to happen."""
        request = pb.GetClipRequest(id=id, wait_seconds=wait_seconds)
        timeout = CALL_TIMEOUT_SECONDS + wait_seconds
        with translated():
            return self._stub.GetClip(request, metadata=self._metadata, timeout=timeout).clip

    def list(
        self, streams: Sequence[str] = (), *, classes: Sequence[str] = (), min_score: float = 0
    ) -> Iterator[pb.Clip]:
        """Newest first. Pages are fetched as they are needed."""
        request = _listing(streams, classes, min_score)
        while True:
            with translated():
                page = self._stub.ListClips(
                    request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS
                )
            yield from page.clips
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return

    def read(
        self, id: str, file: File = "original", *, offset: int = 0, length: int = 0
    ) -> Iterator[bytes]:
        """The file in pieces; a `length` of 0 reads to its end."""
        call = self._stub.ReadClip(_reading(id, file, offset, length), metadata=self._metadata)
        try:
            with translated():
                yield from (response.data for response in call)
        finally:
            call.cancel()

    def save(self, id: str, path: str | Path, file: File = "original") -> None:
        with _whole_or_nothing(Path(path)) as output:
            output.writelines(self.read(id, file))


class AsyncClips:
    """The same methods, for asyncio."""

    def __init__(self, channel: grpc.aio.Channel, metadata: Metadata) -> None:
        self._stub, self._metadata = ClipServiceStub(channel), metadata

    async def get(self, id: str, *, wait_seconds: float = 0) -> pb.Clip:
        request = pb.GetClipRequest(id=id, wait_seconds=wait_seconds)
        timeout = CALL_TIMEOUT_SECONDS + wait_seconds
        with translated():
            response = await self._stub.GetClip(request, metadata=self._metadata, timeout=timeout)
        return response.clip

    async def list(
        self, streams: Sequence[str] = (), *, classes: Sequence[str] = (), min_score: float = 0
    ) -> AsyncIterator[pb.Clip]:
        request = _listing(streams, classes, min_score)
        while True:
            with translated():
                page = await self._stub.ListClips(
                    request, metadata=self._metadata, timeout=CALL_TIMEOUT_SECONDS
                )
            for clip in page.clips:
                yield clip
            request.page_token = page.next_page_token
            if not page.next_page_token:
                return

    async def read(
        self, id: str, file: File = "original", *, offset: int = 0, length: int = 0
    ) -> AsyncIterator[bytes]:
        call = self._stub.ReadClip(_reading(id, file, offset, length), metadata=self._metadata)
        try:
            with translated():
                async for response in call:
                    yield response.data
        finally:
            call.cancel()

    async def save(self, id: str, path: str | Path, file: File = "original") -> None:
        with _whole_or_nothing(Path(path)) as output:
            async for data in self.read(id, file):
                output.write(data)


def _listing(
    streams: Sequence[str], classes: Sequence[str], min_score: float
) -> pb.ListClipsRequest:
    # A lone name would otherwise be read as its letters.
    streams, classes = ([each] if isinstance(each, str) else each for each in (streams, classes))
    return pb.ListClipsRequest(
        streams=streams, classes=classes, min_score=min_score, page_size=PAGE_SIZE
    )


def _reading(id: str, file: File, offset: int, length: int) -> pb.ReadClipRequest:
    kind = pb.ClipFile.Value(f"CLIP_FILE_{file.upper()}")
    return pb.ReadClipRequest(id=id, file=kind, offset=offset, length=length)


@contextmanager
def _whole_or_nothing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as output:
            yield output
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

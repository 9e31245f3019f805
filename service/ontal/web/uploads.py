"""A video that was dropped on the page. It becomes a push like any other."""

import asyncio
import shutil
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from ontal.clips.storage import RESERVE_BYTES
from ontal.errors import IdleTooLong, NotReady, OverCapacity
from ontal.ingest.push import Push
from ontal.ingest.requests import check_config, write_format, write_packet
from ontal.ingest.streams import Streams
from ontal.ingest.worker_jobs import demux_file
from ontal.pipeline import Pipeline
from ontal.scratch import scratch_folder
from ontal.web.messages import brief_scores, read_message, send_lines
from ontal_client import to_dict
from ontal_client.async_client import AsyncPush
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

MAX_GIGABYTES = 8
MAX_AT_ONCE = 4
CHUNK_BYTES = 1 << 20


class Uploads:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._places = asyncio.Semaphore(MAX_AT_ONCE)

    async def detect(self, request: web.Request) -> web.StreamResponse:
        """The body is the video, and `?config=` a StreamConfig in JSON."""
        config = read_message(request.query.get("config", "{}"), pb.StreamConfig())
        check_config(config)
        size = request.content_length
        if size is None or size > MAX_GIGABYTES * 1e9:
            raise InputError(
                f"The page takes videos of a stated size up to {MAX_GIGABYTES} GB; "
                "`ontal detect --server` has no limit."
            )
        if self._places.locked():
            raise OverCapacity(f"The server is already reading {MAX_AT_ONCE} dropped videos.")
        async with self._places:
            with scratch_folder() as folder:
                if shutil.disk_usage(folder).free - size < RESERVE_BYTES:
                    raise NotReady("The server's temporary folder has no room for this video.")
                path = folder / "video"  # on disk, since an MP4's index may come last
                await self._receive(request, path)
                return await send_lines(request, self._results(config, path))

    async def _receive(self, request: web.Request, path: Path) -> None:
        patience = self._streams.pipeline.settings.idle_seconds
        try:
            with path.open("wb") as file:
                while data := await asyncio.wait_for(request.content.read(CHUNK_BYTES), patience):
                    await asyncio.to_thread(file.write, data)
        except TimeoutError:
            raise IdleTooLong(f"The sender sent nothing for {patience:g} s.") from None
        except OSError as error:
            raise NotReady(f"The video could not be received: {error.strerror}.") from None

    async def _results(self, config: pb.StreamConfig, path: Path) -> AsyncGenerator[Any]:
        opening = pb.PushOpen(config=config, snippets=True)
        inputs = _demux(self._streams.pipeline, path, config.id)
        push = AsyncPush(partial(Push, self._streams), opening, inputs)
        async with aclosing(aiter(push)) as messages:  # type: ignore[type-var]
            async for message in messages:
                if isinstance(message, pb.Event):
                    yield {"event": to_dict(message)}
                else:
                    yield {"scores": brief_scores(message)}
        yield {"done": True}


async def _demux(pipeline: Pipeline, path: Path, name: str) -> AsyncGenerator[pb.PushRequest]:
    try:
        async with pipeline.workers.run(demux_file, path, pipeline.settings.clips) as worker:
            yield pb.PushRequest(format=write_format(await worker.receive()))
            while packet := await worker.receive():
                yield pb.PushRequest(packets=pb.Packets(packets=[write_packet(packet)]))
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None

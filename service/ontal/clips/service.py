"""A server's clips as others use them: recorders for streams, and files for viewers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from ontal.clips import jobs
from ontal.clips.cutter import Cutter
from ontal.clips.folder import BROWSER, ORIGINAL, THUMBNAIL
from ontal.clips.promises import Promises
from ontal.clips.recorder import Recorder
from ontal.clips.storage import Storage
from ontal.clips.workshop import Workshop
from ontal.errors import NotFound, NotReady
from ontal.events.stores.interface import Store
from ontal.scratch import clear_leftovers, scratch_folder
from ontal.settings import ServerSettings, home
from ontal.workers.pool import Workers
from ontal_client.v1.clips_pb2 import Clip, ListClipsRequest, ListClipsResponse
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop

RENDITIONS_AT_ONCE = {BROWSER: 1, THUMBNAIL: 2}
READ_BYTES = 1 << 20
MAX_WAIT_SECONDS = 3600.0
POLL_SECONDS = 0.1  # another worker may be the one that cuts


class Clips:
    def __init__(
        self,
        settings: ServerSettings,
        storage: Storage | None,
        workshop: Workshop,
        promises: Promises,
        registry: CollectorRegistry,
    ) -> None:
        self._settings, self._storage_if_on = settings, storage
        self._workshop, self._promises = workshop, promises
        self._cutter = Cutter(storage, workshop, promises, registry) if storage else None
        self._rendering = {kind: asyncio.Semaphore(n) for kind, n in RENDITIONS_AT_ONCE.items()}
        self._renditions: dict[str, asyncio.Task[None]] = {}
        used = Gauge("ontal_clip_bytes", "The size of the stored clips.", registry=registry)
        used.set_function(lambda: storage.used_bytes if storage else 0)

    def recorder(self, live: bool, position: Callable[[], float], crop: str) -> Recorder | None:
        if not (self._settings.clips and self._cutter):
            return None
        return Recorder(self._settings, self._cutter, live, position, crop)

    async def get(self, id: str, wait_seconds: float = 0.0) -> Clip:
        if not 0 <= wait_seconds <= MAX_WAIT_SECONDS:
            raise InputError(f"The wait must be from 0 to {MAX_WAIT_SECONDS:g} seconds.")
        started, reason = time.monotonic(), ""
        while not (clip := await self._workshop.read(self._storage.record, id)):
            if reason:
                raise NotFound(reason)
            waited = time.monotonic() - started
            if waited >= wait_seconds or id in self._promises.failures:
                reason = await self._promises.explain(id)  # then a last look, which it may outdate
            else:
                await asyncio.sleep(min(max(POLL_SECONDS, waited / 100), wait_seconds - waited))
        return clip

    async def page(self, request: ListClipsRequest) -> ListClipsResponse:
        return await self._workshop.read(self._storage.page, request)

    async def open(self, id: str, suffix: str) -> tuple[str, int]:
        """The name and size of one of a clip's files, which is made if it is the first request."""
        clip = await self.get(id)
        if suffix == BROWSER and clip.plays_in_browsers:
            suffix = ORIGINAL
        name = f"{id}.{suffix}"
        size = await self._workshop.read(self._storage.folder.size, name)
        if size is None and suffix != ORIGINAL:
            if name not in self._renditions:
                task = self._renditions[name] = asyncio.create_task(self._render(clip, suffix))
                task.add_done_callback(lambda _: self._renditions.pop(name))
            await asyncio.shield(self._renditions[name])  # others may be waiting for it too
            size = await self._workshop.read(self._storage.folder.size, name)
        if size is None:
            raise NotFound(f"The clip {id} has been deleted.")
        return name, size

    async def read(self, name: str, start: int, end: int) -> AsyncIterator[bytes]:
        for offset in range(start, end, READ_BYTES):
            until = min(end, offset + READ_BYTES)
            yield await self._workshop.read(self._storage.folder.read, name, offset, until)

    @asynccontextmanager
    async def as_analysed(self, clip: Clip) -> AsyncIterator[Path]:
        """A temporary copy that shows only what the stream's own crop left."""
        async with self._fetched(clip) as original:
            path = original
            if clip.crop:
                path = original.with_stem("cropped")
                async with self._rendering[BROWSER]:
                    await self._workshop.run(jobs.transcode, original, path, Crop.parse(clip.crop))
            yield path

    async def close(self) -> None:
        if self._cutter:
            await self._cutter.drain()
        await self._promises.note()
        for task in self._renditions.values():
            task.cancel()
        await asyncio.gather(*self._renditions.values(), return_exceptions=True)

    @property
    def _storage(self) -> Storage:
        if self._storage_if_on is None:
            raise NotReady("This server keeps no clips; start it with --clips.")
        return self._storage_if_on

    @asynccontextmanager
    async def _fetched(self, clip: Clip) -> AsyncIterator[Path]:
        with scratch_folder() as folder:
            path = folder / f"{clip.id}.{ORIGINAL}"
            await self._workshop.read(self._storage.folder.fetch, path.name, path)
            yield path

    async def _render(self, clip: Clip, suffix: str) -> None:
        async with self._rendering[suffix], self._fetched(clip) as original:
            path = original.with_suffix(f".{suffix}")
            start = max(clip.start_seconds, clip.action_start_seconds)
            middle = (start + clip.action_end_seconds) / 2 - clip.start_seconds
            try:
                if suffix == BROWSER:
                    await self._workshop.run(jobs.transcode, original, path)
                else:
                    await self._workshop.run(jobs.draw_thumbnail, original, path, middle)
                await self._workshop.write(self._storage.add_files, clip.id, {suffix: path})
            except InputError as error:
                raise NotReady(f"The file {path.name} could not be made. {error}") from None


@asynccontextmanager
async def open_clips(
    settings: ServerSettings,
    workers: Workers,
    registry: CollectorRegistry,
    store: Store,
    worker: str,
) -> AsyncIterator[Clips]:
    """With a storage and without `clips`, a server answers for clips but cuts none."""
    await asyncio.to_thread(clear_leftovers)
    async with AsyncExitStack() as stack:
        storage, promises = None, Promises(store, worker)
        workshop = stack.enter_context(closing(Workshop(workers)))
        if settings.clips or settings.clip_storage:
            location = settings.clip_storage or str(home() / "clips")
            quota_bytes = settings.clip_quota_gigabytes * 1e9
            storage = await asyncio.to_thread(Storage, location, quota_bytes)
            stack.callback(storage.close)
            for work in (
                _take_stock(workshop, storage),
                promises.keep_noting(settings.retention_days),
            ):
                stack.callback(asyncio.create_task(work).cancel)
        clips = Clips(settings, storage, workshop, promises, registry)
        stack.push_async_callback(clips.close)
        yield clips


async def _take_stock(workshop: Workshop, storage: Storage) -> None:
    """So that the first clip need not. That clip reports any failure."""
    with suppress(InputError):
        await workshop.read(storage.page, ListClipsRequest())

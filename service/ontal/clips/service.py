"""Cuts, keeps and finds a server's clips. Codecs run in worker processes, storage in threads."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ontal.clips import jobs
from ontal.clips.footage import Footage
from ontal.clips.recorder import Order, Recorder
from ontal.clips.storage import BROWSER, ORIGINAL, THUMBNAIL, Storage, age_order, describe
from ontal.errors import NotFound, NotReady
from ontal.ingest.workers import Workers
from ontal.metrics import LATENCY_BUCKETS
from ontal.settings import ServerSettings, home
from ontal_client.v1.clips_pb2 import Clip, ListClipsRequest, ListClipsResponse
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

CUTS_AT_ONCE = 8
RENDITIONS_AT_ONCE = {BROWSER: 1, THUMBNAIL: 2}
READ_BYTES = 1 << 20
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 100, 1000
MAX_WAIT_SECONDS = 3600.0
POLL_SECONDS = 0.1  # another worker may be the one that cuts
REMEMBERED_FAILURES = 1000
DRAIN_SECONDS = 20.0
# The decoder's clock and the ring's may differ by a frame.
SLACK_SECONDS = 0.1


class Clips:
    def __init__(
        self,
        settings: ServerSettings,
        storage: Storage | None,
        workers: Workers,
        registry: CollectorRegistry,
    ) -> None:
        self._settings, self._storage_if_on, self._workers = settings, storage, workers
        # Of their own, so that a hung mount holds up nothing else and viewers hold up no cut.
        self._writers = ThreadPoolExecutor(CUTS_AT_ONCE, "ontal-clip-writer")
        self._readers = ThreadPoolExecutor(CUTS_AT_ONCE, "ontal-clip-reader")
        self._cutting = asyncio.Semaphore(CUTS_AT_ONCE)
        self._rendering = {kind: asyncio.Semaphore(n) for kind, n in RENDITIONS_AT_ONCE.items()}
        self._cuts: set[asyncio.Task[None]] = set()
        self._renditions: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, str] = {}
        outcomes = Counter("ontal_clips", "Clips by outcome.", ["outcome"], registry=registry)
        self._outcomes = {each: outcomes.labels(each) for each in ("whole", "partial", "failed")}
        self._delay = Histogram(
            "ontal_clip_delay_seconds",
            "From having a clip's event and video to having stored it.",
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        used = Gauge("ontal_clip_bytes", "The size of the stored clips.", registry=registry)
        used.set_function(lambda: storage.used_bytes if storage else 0)
        if storage:
            self._readers.submit(storage.records)  # so that the first clip need not take stock

    def recorder(self, live: bool, position: Callable[[], float]) -> Recorder | None:
        if not self._settings.clips:
            return None
        return Recorder(self._settings, live, position, self._start_cut, self._fail)

    async def get(self, id: str, wait_seconds: float = 0.0) -> Clip:
        if not 0 <= wait_seconds <= MAX_WAIT_SECONDS:
            raise InputError(f"The wait must be from 0 to {MAX_WAIT_SECONDS:g} seconds.")
        started = time.monotonic()
        while not (clip := await self._ask(self._storage.record, id)):
            if id in self._failures:
                raise NotFound(f"The clip {id} could not be made. {self._failures[id]}")
            if (waited := time.monotonic() - started) >= wait_seconds:
                raise NotFound(
                    f"There is no clip {id[:200]!r}; it may not be cut yet, or be beyond the quota."
                )
            await asyncio.sleep(min(max(POLL_SECONDS, waited / 100), wait_seconds - waited))
        return clip

    async def page(self, request: ListClipsRequest) -> ListClipsResponse:
        return await self._ask(_page, self._storage, request)

    async def open(self, id: str, suffix: str) -> tuple[str, int]:
        """The name and size of one of a clip's files, which is made if it is the first request."""
        clip = await self.get(id)
        if suffix == BROWSER and clip.plays_in_browsers:
            suffix = ORIGINAL
        name = f"{id}.{suffix}"
        size = await self._ask(self._storage.size, name)
        if size is None and suffix != ORIGINAL:
            if name not in self._renditions:
                task = self._renditions[name] = asyncio.create_task(self._render(clip, suffix))
                task.add_done_callback(lambda _: self._renditions.pop(name))
            await asyncio.shield(self._renditions[name])  # others may be waiting for it too
            size = await self._ask(self._storage.size, name)
        if size is None:
            raise NotFound(f"The clip {id} has been deleted.")
        return name, size

    async def read(self, name: str, start: int, end: int) -> AsyncIterator[bytes]:
        for offset in range(start, end, READ_BYTES):
            yield await self._ask(self._storage.read, name, offset, min(end, offset + READ_BYTES))

    async def close(self) -> None:
        if self._cuts:
            await asyncio.wait(self._cuts, timeout=DRAIN_SECONDS)
        tasks = [*self._cuts, *self._renditions.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)

    @property
    def _storage(self) -> Storage:
        if self._storage_if_on is None:
            raise NotReady("This server keeps no clips; start it with --clips.")
        return self._storage_if_on

    async def _ask(self, call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, call, *arguments)
        except FileNotFoundError:
            raise NotFound("The clip has been deleted.") from None
        except Exception as error:
            raise NotReady(f"The clips' storage cannot be read ({describe(error)}).") from None

    async def _write(self, call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writers, call, *arguments)
        except InputError:
            raise
        except Exception as error:
            raise NotReady(f"The clips' storage cannot be written ({describe(error)}).") from None

    def _start_cut(self, order: Order, groups: list[Footage]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._cut_or_fail(order.clip, self._cut(order, groups)))
        self._cuts.add(task)
        task.add_done_callback(self._cuts.discard)
        return task

    async def _cut_or_fail(self, clip: Clip, cut: Coroutine[None, None, None]) -> None:
        started = time.monotonic()
        try:
            await cut
        except InputError as error:
            self._fail(clip, str(error))
        except Exception:
            log.exception("Cutting a clip failed.")
            self._fail(clip, "The server failed; its log has the cause.")
        else:
            self._delay.observe(time.monotonic() - started)
            self._outcomes["partial" if clip.outlasted_ring or clip.ended_early else "whole"].inc()

    async def _cut(self, order: Order, groups: list[Footage]) -> None:
        async with self._cutting, self._scratch() as folder:
            path, clip = folder / f"clip.{ORIGINAL}", order.clip
            written: jobs.Written = await self._run(
                jobs.cut, path, order.start, order.end, groups=groups
            )
            clip.start_seconds = max(0.0, written.start - order.shift)
            clip.end_seconds = written.end - order.shift
            clip.outlasted_ring = written.start > order.start + SLACK_SECONDS
            clip.ended_early = written.end < order.end - SLACK_SECONDS
            clip.codec, clip.has_audio = written.codec, written.has_audio
            clip.plays_in_browsers, clip.reencoded = written.plays_in_browsers, written.reencoded
            clip.size_bytes = path.stat().st_size
            clip.create_time.GetCurrentTime()
            await self._write(self._storage.add, clip, path)

    async def _render(self, clip: Clip, suffix: str) -> None:
        async with self._rendering[suffix], self._scratch() as folder:
            original, path = folder / ORIGINAL, folder / suffix
            await self._ask(self._storage.fetch, f"{clip.id}.{ORIGINAL}", original)
            middle = (
                max(clip.start_seconds, clip.action_start_seconds) + clip.action_end_seconds
            ) / 2
            try:
                if suffix == BROWSER:
                    await self._run(jobs.transcode, original, path)
                else:
                    await self._run(
                        jobs.draw_thumbnail, original, path, middle - clip.start_seconds
                    )
                await self._write(self._storage.add_files, clip.id, {suffix: path})
            except InputError as error:
                raise NotReady(f"The file {clip.id}.{suffix} could not be made. {error}") from None

    async def _run(
        self, job: Callable[..., object], *arguments: object, groups: Sequence[Footage] = ()
    ) -> Any:
        async with self._workers.run(jobs.run_job, job, *arguments) as worker:
            for group in groups:
                await worker.send(group)
                await asyncio.sleep(0)  # a group at a time, between the other streams' work
            await worker.send(None)
            return await worker.receive()

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        folder = await self._write(partial(tempfile.TemporaryDirectory, prefix="ontal-clip-"))
        try:
            yield Path(folder.name)
        finally:
            with suppress(NotReady):
                await self._write(folder.cleanup)

    def _fail(self, clip: Clip, reason: str) -> None:
        log.warning("The clip %s of %r could not be made. %s", clip.id, clip.stream, reason)
        self._outcomes["failed"].inc()
        self._failures[clip.id] = reason
        if len(self._failures) > REMEMBERED_FAILURES:
            del self._failures[next(iter(self._failures))]


def _page(storage: Storage, request: ListClipsRequest) -> ListClipsResponse:
    streams, classes = set(request.streams), set(request.classes)
    found = [
        clip
        for clip in storage.records()
        if (not streams or clip.stream in streams)
        and (not classes or clip.label in classes)
        and clip.score >= request.min_score
        and (not request.page_token or age_order(clip) < request.page_token)
    ]
    found.sort(key=age_order, reverse=True)
    size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    token = age_order(found[size - 1]) if len(found) > size else ""
    return ListClipsResponse(clips=found[:size], next_page_token=token)


@asynccontextmanager
async def open_clips(
    settings: ServerSettings, workers: Workers, registry: CollectorRegistry
) -> AsyncIterator[Clips]:
    """With a storage and without `clips`, a server answers for clips but cuts none."""
    storage = None
    if settings.clips or settings.clip_storage:
        location = settings.clip_storage or str(home() / "clips")
        storage = await asyncio.to_thread(Storage, location, settings.clip_quota_gigabytes * 1e9)
    clips = Clips(settings, storage, workers, registry)
    try:
        yield clips
    finally:
        await clips.close()

"""Keeps every camera pulled by some server, and closes the runs that no one came back for."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NoReturn

from ontal.cluster.placement import (
    WORKER_PREFIX,
    Load,
    Survey,
    WorkerNote,
    place,
    should_give_one_up,
)
from ontal.errors import (
    OverCapacity,
    StoreDown,
    StreamExists,
    StreamMoved,
    StreamRemoved,
    UnknownStream,
)
from ontal.ingest.camera_list import Camera, CameraList
from ontal.ingest.stream import LEASE_PREFIX, Stream
from ontal.ingest.streams import Streams
from ontal.ingest.supervisor import Supervisor, waiting_status
from ontal.ingest.urls import check_url
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

# A camera that the worker whose turn it is has left for so many rounds is anyone's.
ROUNDS_OF_PATIENCE = 3
REMOVAL_POLL_SECONDS = 0.1


class Cameras:
    def __init__(self, streams: Streams, listed: list[pb.AddStreamRequest]) -> None:
        self._streams, self._pipeline = streams, streams.pipeline
        self._list = CameraList(self._pipeline.store, listed)
        alike = repr([self._pipeline.settings.model, sorted(self._list.listed)])
        self._group = hashlib.sha256(alike.encode()).hexdigest()
        self._survey = Survey([])
        self._unowned_since: dict[str, float] = {}
        self._started_at = time.monotonic()
        self._changing = asyncio.Lock()

    def note(self) -> WorkerNote:
        return WorkerNote(
            capacity=self._pipeline.settings.max_streams,
            overloaded=self._pipeline.engine.is_overloaded,
            group=self._group,
        )

    async def check(self, request: pb.AddStreamRequest) -> Stream:
        check_url(request.url)
        stream = Stream(self._pipeline, request.config, live=True, pulled=True)
        (await stream.choose_model()).manifest.recipe.require_backbone()
        return stream

    async def add(self, request: pb.AddStreamRequest) -> pb.Stream:
        id = (await self.check(request)).config.id
        async with self._changing:
            await self._refresh()
            if id in self._survey.streams or self._streams.get(id):
                raise StreamExists(f"The stream {id!r} already has a source.")
            loads = self._loads()
            if sum(load.note.capacity - load.streams for load in loads) <= len(self._unowned()):
                limit = sum(load.note.capacity for load in loads)
                raise OverCapacity(f"The server has its limit of {limit} streams.")
            await self._list.add(request)
            await self._take_share()
            return self._described()[id]

    async def remove(self, id: str) -> None:
        """Also stops a push, and on whichever server it runs."""
        async with self._changing:
            await self._refresh()
            if not (await self._list.remove(id) or id in self._described()):
                raise UnknownStream(id)
            self._streams.camera_ids = frozenset(self._list.cameras)
        if stream := self._streams.get(id):
            stream.stop(StreamRemoved(id))
            await asyncio.wait([stream.task])
            return
        await self._pipeline.store.recall(LEASE_PREFIX + id)
        run = self._survey.streams.get(id, pb.Stream()).run
        while (owned := Survey(await self._pipeline.store.leases()).streams.get(id)) and (
            owned.run == run
        ):
            await asyncio.sleep(REMOVAL_POLL_SECONDS)

    async def describe(self) -> dict[str, pb.Stream]:
        """Every stream of every server. While the store is down, others' are as last seen."""
        if not self._pipeline.store_problem:
            async with self._changing:
                with suppress(StoreDown):
                    await self._refresh()
        return self._described()

    async def tend(self) -> None:
        async with self._changing:
            await self._refresh()
            cameras = self._list.cameras
            for stream in self._streams:
                if stream.pulled and stream.config.id not in cameras:
                    stream.stop(StreamRemoved(stream.config.id))
            if self._pipeline.leases.may_take_over and not self._streams.is_draining:
                await self._take_share()
                self._even_out()
                await self._clear_abandoned()

    async def keep_tending(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._pipeline.leases.interval_seconds)
            try:
                await self.tend()
            except StoreDown:
                pass
            except Exception:
                log.exception("The cameras could not be checked.")

    async def _refresh(self) -> None:
        await self._list.refresh()
        self._streams.camera_ids = frozenset(self._list.cameras)
        self._survey = Survey(await self._pipeline.store.leases())

    def _described(self) -> dict[str, pb.Stream]:
        waiting = {id: waiting_status(each.request) for id, each in self._list.cameras.items()}
        worker = self._pipeline.worker
        others = {id: each for id, each in self._survey.streams.items() if each.worker != worker}
        return waiting | others | {stream.config.id: stream.describe() for stream in self._streams}

    def _loads(self) -> list[Load]:
        return self._survey.loads(Load(self._pipeline.worker, self.note(), len(self._streams)))

    def _unowned(self) -> list[str]:
        ids = self._list.cameras.keys() - self._survey.streams.keys()
        return sorted(id for id in ids if not self._streams.get(id))

    async def _take_share(self) -> None:
        now, loads, cameras = time.monotonic(), self._loads(), self._list.cameras
        self._streams.camera_ids = frozenset(cameras)
        self._unowned_since = {id: self._unowned_since.get(id, now) for id in self._unowned()}
        patience = ROUNDS_OF_PATIENCE * self._pipeline.leases.interval_seconds
        for id, since in self._unowned_since.items():
            if (
                LEASE_PREFIX + id in self._survey.expired
                and not self._pipeline.leases.may_take_over
            ):
                continue
            if chosen := place(loads[:1] if now - since > patience else loads):
                chosen.streams += 1
                if chosen is loads[0]:
                    await self._pull(cameras[id])

    async def _pull(self, camera: Camera) -> None:
        stream = Stream(self._pipeline, camera.request.config, live=True, pulled=True)
        supervisor = Supervisor(stream, camera)
        with suppress(InputError):  # the next round tries again
            await self._streams.start(stream, supervisor.begin, supervisor.run)
            stream.task.add_done_callback(partial(_log_failure, stream))

    def _even_out(self) -> None:
        """A worker that joins or comes back gets its share, one camera between actions a round."""
        loads = self._loads()
        if not self._unowned_since and should_give_one_up(loads[0], loads):
            idle = (each for each in self._streams if each.pulled and each.is_idle)
            if stream := next(idle, None):
                stream.stop(StreamMoved())

    async def _clear_abandoned(self) -> None:
        store, patience = self._pipeline.store, self._pipeline.settings.resume_seconds
        for name, seconds in self._survey.expired.items():
            # A sender cannot have resumed before there was a server to hear it.
            if min(seconds, time.monotonic() - self._started_at) < patience:
                continue
            id = name.removeprefix(LEASE_PREFIX)
            if name.startswith(WORKER_PREFIX):
                if lease := await store.acquire(name, 0):
                    await store.release(lease)
            elif id != name and id not in self._list.cameras:
                stream = Stream(self._pipeline, pb.StreamConfig(id=id), live=False)
                with suppress(InputError):
                    await self._streams.start(
                        stream, partial(_reopen, stream), stream.close_restored
                    )


async def _reopen(stream: Stream) -> None:
    stream.is_ending = True
    if checkpoint := await stream.claim():
        await stream.restore(checkpoint)


def _log_failure(stream: Stream, task: asyncio.Task[InputError | None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("The camera %r failed.", stream.config.id, exc_info=error)


@asynccontextmanager
async def open_cameras(
    streams: Streams, listed: list[pb.AddStreamRequest]
) -> AsyncIterator[Cameras]:
    cameras, pipeline = Cameras(streams, listed), streams.pipeline
    for request in listed:
        await cameras.check(request)
    lease = await pipeline.leases.acquire(
        WORKER_PREFIX + pipeline.worker,
        lambda _: None,
        lambda: b"" if streams.is_draining else cameras.note().model_dump_json().encode(),
    )
    assert lease  # the name is random
    tending = asyncio.create_task(cameras.keep_tending())
    try:
        await pipeline.leases.renew(lease)
        await cameras.tend()
        yield cameras
    finally:
        tending.cancel()
        await streams.drain()
        await pipeline.leases.release(lease)

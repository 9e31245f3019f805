"""Keeps every camera pulled by some server, and answers for the streams of all servers."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from ontal.errors import (
    NotReady,
    OverCapacity,
    StoreDown,
    StreamExists,
    StreamMoved,
    StreamRemoved,
    StreamTakenOver,
    UnknownStream,
)
from ontal.ingest.abandoned import clear_abandoned
from ontal.ingest.camera_list import Camera, CameraList
from ontal.ingest.overload import past_capacity
from ontal.ingest.placement import Load, Survey, place, should_give_one_up
from ontal.ingest.presence import Presence
from ontal.ingest.status import Status
from ontal.ingest.stream import LEASE_PREFIX, Stream
from ontal.ingest.streams import Streams
from ontal.ingest.supervisor import Supervisor
from ontal.ingest.urls import check_url
from ontal.pipeline import Pipeline
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.prompts.actions import split_actions
from ontal_models.video.urls import is_url, redact

log = logging.getLogger(__name__)

# A camera that the worker whose turn it is has left for so many rounds is anyone's.
ROUNDS_OF_PATIENCE = 3
REMOVAL_POLL_SECONDS = 0.1


class Cameras:
    def __init__(self, streams: Streams, listed: list[pb.AddStreamRequest]) -> None:
        self._streams, self._pipeline = streams, streams.pipeline
        self._list = CameraList(self._pipeline.store, listed)
        self.presence = Presence(streams, self._list.listed)
        self._default_source = _default_source(self._pipeline)
        self._survey = Survey([])
        self._unowned_since: dict[str, float] = {}
        self._started_at = time.monotonic()
        self._changing = asyncio.Lock()

    async def check(self, request: pb.AddStreamRequest) -> Stream:
        check_url(request.url)
        stream = Stream(self._pipeline, request.config, live=True, pulled=True)
        (await stream.choose_model()).manifest.recipe.require_backbone()
        return stream

    async def add(self, request: pb.AddStreamRequest) -> pb.Stream:
        camera = Camera(request, uuid.uuid4().hex, self._pin_default(request.config))
        id = (await self.check(request)).config.id
        async with self._changing:
            await self._refresh()
            if id in self._survey.streams or self._streams.get(id):
                raise StreamExists(f"The stream {id!r} already has a source.")
            loads = self._loads()
            if sum(load.room for load in loads) <= len(self._unowned()):
                limit = sum(load.note.capacity for load in loads)
                raise OverCapacity(f"The server has its limit of {limit} streams.")
            if all(load.note.overloaded for load in loads if load.room > 0):
                raise past_capacity()
            await self._list.add(camera)
            await self._take_share()
        if stream := self._streams.get(id):
            await stream.has_begun.wait()
        return self._described().get(id) or self._waiting(camera)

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
            await self.presence.join()
            await self._refresh()
            cameras = self._list.cameras
            for stream in self._streams:
                if stream.pulled and stream.config.id not in cameras:
                    stream.stop(StreamRemoved(stream.config.id))
            if self._pipeline.leases.may_take_over and not self._streams.is_draining:
                await self._take_share()
                self._even_out()
                since = max(self._started_at, self._pipeline.leases.failed_at)
                await clear_abandoned(self._streams, self._survey, since)

    async def keep_tending(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._pipeline.leases.interval_seconds)
            try:
                await self.tend()
            except StoreDown:
                pass
            except Exception:
                log.exception("The cameras could not be checked.")

    def _pin_default(self, config: pb.StreamConfig) -> str:
        """Another server on this store may take the camera over, and have another default."""
        if config.model or config.actions:
            return ""
        config.model = self._pipeline.models.default_name
        if actions := self._pipeline.settings.actions:
            config.actions.extend(split_actions(actions))
        return self._default_source

    async def _refresh(self) -> None:
        await self._list.refresh()
        self._streams.camera_ids = frozenset(self._list.cameras)
        self._survey = Survey(await self._pipeline.store.leases())

    def _described(self) -> dict[str, pb.Stream]:
        waiting = {id: self._waiting(each) for id, each in self._list.cameras.items()}
        worker = self._pipeline.worker
        others = {id: each for id, each in self._survey.streams.items() if each.worker != worker}
        return waiting | others | {stream.config.id: stream.describe() for stream in self._streams}

    def _waiting(self, camera: Camera) -> pb.Stream:
        status = Status(camera.request.config, url=redact(camera.request.url))
        if not self._can_pull(camera):
            status.state = pb.STREAM_STATE_OFFLINE
            status.last_error = (
                f"It waits for a server with --model {camera.model_source}, under which it was "
                "added. To change its model, remove it and add it again."
            )
        return status.message()

    def _can_pull(self, camera: Camera) -> bool:
        return camera.model_source in ("", self._default_source)

    def _loads(self) -> list[Load]:
        cameras = sum(stream.pulled for stream in self._streams)
        own = Load(
            self._pipeline.worker, self.presence.note(), cameras, len(self._streams) - cameras
        )
        return self._survey.loads(own)

    def _unowned(self) -> list[str]:
        ids = {id for id, camera in self._list.cameras.items() if self._can_pull(camera)}
        return sorted(id for id in ids - self._survey.streams.keys() if not self._streams.get(id))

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
                chosen.cameras += 1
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


def _default_source(pipeline: Pipeline) -> str:
    """The default model's folder or hub address. A camera's own settings cannot name those."""
    source = pipeline.settings.model
    if not source or pipeline.models.default_name:
        return ""
    return source if is_url(source) else str(Path(source).expanduser().absolute())


def _log_failure(stream: Stream, task: asyncio.Task[InputError | None]) -> None:
    if task.cancelled():
        return
    if error := task.exception():
        log.error("The stream %r failed.", stream.config.id, exc_info=error)
    elif isinstance(task.result(), NotReady | StreamTakenOver):
        log.warning("%r: %s", stream.config.id, task.result())


@asynccontextmanager
async def open_cameras(
    streams: Streams, listed: list[pb.AddStreamRequest]
) -> AsyncIterator[Cameras]:
    cameras = Cameras(streams, listed)
    for request in listed:
        await cameras.check(request)
    tending = asyncio.create_task(cameras.keep_tending())
    streams.pipeline.health.watch(tending)
    try:
        await cameras.tend()
        for id, stream in (await cameras.describe()).items():
            if stream.last_error and not stream.worker:
                log.warning("The camera %r is not pulled. %s", id, stream.last_error)
        yield cameras
    finally:
        tending.cancel()
        await streams.drain()
        await cameras.presence.leave()

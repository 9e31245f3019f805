"""This server's open streams: who may open one, who stops one, and which model each follows."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager

from ontal.errors import OverCapacity, ServerStopping, StreamExists
from ontal.ingest.overload import SAMPLE_SECONDS, OverloadMeter, Totals, past_capacity
from ontal.ingest.stream import Stream
from ontal.pipeline import Pipeline, open_pipeline
from ontal.settings import ServerSettings

log = logging.getLogger(__name__)

PROMOTION_POLL_SECONDS = 1.0
STORE_PATIENCE_SECONDS = 10.0


class Streams:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.camera_ids: frozenset[str] = frozenset()  # taken even while no server pulls them
        self.is_draining = False
        self._open: dict[str, Stream] = {}
        self._overload = OverloadMeter()

    def __iter__(self) -> Iterator[Stream]:
        return (self._open[id] for id in sorted(self._open))

    def __len__(self) -> int:
        return len(self._open)

    def get(self, id: str) -> Stream | None:
        return self._open.get(id)

    @property
    def is_overloaded(self) -> bool:
        return self._overload.is_overloaded(self.pipeline.engine.is_overloaded)

    def refuse_if_overloaded(self) -> None:
        """For a new live stream. One that goes on is never refused for this."""
        if self.is_overloaded:
            raise past_capacity()

    async def start(
        self,
        stream: Stream,
        begin: Callable[[], Awaitable[None]],
        work: Callable[[], Awaitable[None]],
    ) -> None:
        """Admit the stream, or refuse it at once. It holds its place until `work` ends."""
        id, limit = stream.config.id, self.pipeline.settings.max_streams
        if (earlier := self._open.get(id)) and earlier.is_ending:
            await asyncio.wait([earlier.task])  # its sender may be the one who is asking
        if self.is_draining:
            raise ServerStopping
        if id in self._open or (id in self.camera_ids and not stream.pulled):
            raise StreamExists(f"The stream {id!r} already has a source.")
        if len(self._open) >= limit:
            raise OverCapacity(f"The server has its limit of {limit} streams.")
        self._open[id] = stream
        stream.task = asyncio.create_task(stream.live_out(begin, work))
        stream.task.add_done_callback(lambda _: self._forget(stream))

    async def drain(self) -> None:
        """Close every open action, and tell senders and readers to come back."""
        self.is_draining = True
        for stream in self._open.values():
            stream.stop(ServerStopping())
        deadline = time.monotonic() + STORE_PATIENCE_SECONDS
        while tasks := [stream.task for stream in self._open.values()]:
            await asyncio.wait(tasks, timeout=STORE_PATIENCE_SECONDS / 2)
            if self.pipeline.store_problem and time.monotonic() >= deadline:
                log.error(
                    "Stopping with %d messages unstored. Their streams go on from earlier "
                    "checkpoints: a file is analysed again, and a camera gets a gap.",
                    self.pipeline.journal.waiting,
                )
                for task in tasks:
                    task.cancel()
        self.pipeline.subscriptions.close()

    async def measure_overload(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            self._overload.sample(
                {
                    each: Totals(each.status.analysed_seconds, each.reporter.shed_seconds)
                    for each in self._open.values()
                    if each.live
                }
            )

    def _forget(self, stream: Stream) -> None:
        del self._open[stream.config.id]
        self._overload.forget(stream)
        if stream.recorder:
            stream.recorder.release()

    async def follow_promotions(self) -> None:
        models = self.pipeline.models
        while True:
            await asyncio.sleep(PROMOTION_POLL_SECONDS)
            names = {each.config.model for each in self._open.values() if each.follows_promotions}
            models.forget_unused(names)
            for name in names:
                try:
                    choice = await models.choose(name)
                except Exception:
                    log.exception("The model %r could not be checked.", name)
                    continue
                for stream in self._open.values():
                    if stream.follows_promotions and stream.config.model == name:
                        stream.follow(choice)


@asynccontextmanager
async def open_streams(settings: ServerSettings) -> AsyncIterator[Streams]:
    """Everything that a server has except its sockets and cameras."""
    async with open_pipeline(settings) as pipeline:
        streams = Streams(pipeline)
        loops = streams.follow_promotions(), streams.measure_overload()
        tasks = [asyncio.create_task(each) for each in loops]
        for task in tasks:
            pipeline.health.watch(task)
        try:
            yield streams
        finally:
            for task in tasks:
                task.cancel()
            await streams.drain()

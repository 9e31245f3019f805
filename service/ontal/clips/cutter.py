"""Turns the orders of all streams into stored clips, a few at a time."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram

from ontal.clips import jobs
from ontal.clips.folder import ORIGINAL
from ontal.clips.footage import Footage
from ontal.clips.promises import Promises
from ontal.clips.storage import Storage
from ontal.clips.workshop import AT_ONCE, Workshop
from ontal.metrics import LATENCY_BUCKETS
from ontal.scratch import scratch_folder
from ontal_client.v1.clips_pb2 import Clip
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

# Each waiting cut holds its video in memory.
FULL_BACKLOG = 64
DRAIN_SECONDS = 20.0
REPEAT_WARNING_SECONDS = 10.0
# The decoder's clock and the ring's may differ by a frame.
SLACK_SECONDS = 0.1


@dataclass
class Order:
    """`start` and `end` are in the ring's time, which is `shift` ahead of the stream's."""

    clip: Clip
    start: float
    end: float
    shift: float


class Cutter:
    def __init__(
        self, storage: Storage, workshop: Workshop, promises: Promises, registry: CollectorRegistry
    ) -> None:
        self._storage, self._workshop, self.promises = storage, workshop, promises
        self._cutting = asyncio.Semaphore(AT_ONCE)
        self._cuts: set[asyncio.Task[None]] = set()
        self._last_warning = "", -math.inf
        outcomes = Counter("ontal_clips", "Clips by outcome.", ["outcome"], registry=registry)
        self._outcomes = {each: outcomes.labels(each) for each in ("whole", "partial", "failed")}
        self._delay = Histogram(
            "ontal_clip_delay_seconds",
            "From having a clip's event and video to having stored it.",
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )

    @property
    def is_behind(self) -> bool:
        return len(self._cuts) >= FULL_BACKLOG

    def start(self, order: Order, groups: list[Footage]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._cut_or_fail(order, groups))
        self._cuts.add(task)
        task.add_done_callback(self._cuts.discard)
        return task

    def fail(self, clip: Clip, reason: str) -> None:
        warned_of, warned_at = self._last_warning
        if reason != warned_of or time.monotonic() - warned_at > REPEAT_WARNING_SECONDS:
            log.warning("The clip %s of %r could not be made. %s", clip.id, clip.stream, reason)
            self._last_warning = reason, time.monotonic()
        self._outcomes["failed"].inc()
        self.promises.settle(clip.id, reason)

    async def drain(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._cuts), DRAIN_SECONDS)

    async def _cut_or_fail(self, order: Order, groups: list[Footage]) -> None:
        started, clip = time.monotonic(), order.clip
        try:
            async with self._cutting:
                await self._cut(order, groups)
        except InputError as error:
            self.fail(clip, str(error))
        except OSError as error:
            self.fail(clip, f"The temporary folder cannot be used ({error.strerror}).")
        except Exception:
            log.exception("Cutting a clip failed.")
            self.fail(clip, "The server failed; its log has the cause.")
        else:
            self.promises.settle(clip.id)
            self._delay.observe(time.monotonic() - started)
            self._outcomes["partial" if clip.outlasted_ring or clip.ended_early else "whole"].inc()

    async def _cut(self, order: Order, groups: list[Footage]) -> None:
        with scratch_folder() as folder:
            path, clip = folder / f"clip.{ORIGINAL}", order.clip
            written: jobs.Written = await self._workshop.run(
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
            await self._workshop.write(self._storage.add, clip, path)

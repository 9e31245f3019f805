"""The loop that feeds the device: wait briefly, shed what is stale, run a batch, report."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from functools import cache

from ontal.engine.lanes import Lane
from ontal.engine.models import LoadedModel
from ontal.engine.runner import Entry, run_batch
from ontal.engine.scheduling import choose_batch
from ontal.engine.threads import ComputeThreads
from ontal.engine.tracks import Track
from ontal.engine.work import Finish, Job, Result, Work
from ontal.events.journal import Journal
from ontal.metrics import Metrics
from ontal.settings import ServerSettings
from ontal_models.detector import MOST_STREAMS_A_STEP
from ontal_models.video.snippets import Snippet

log = logging.getLogger(__name__)

LANE_CAPACITY = 32
# One batch may take this share of the lag limit, or a slow device could never keep the limit.
BATCH_SHARE_OF_LAG = 0.25
OVERLOADED_FOR_SECONDS = 30.0
STORE_WAS_DOWN = "the event store was down"


class Engine:
    def __init__(
        self, settings: ServerSettings, metrics: Metrics, journal: Journal, device_thread: Executor
    ) -> None:
        self._settings, self._metrics, self._device_thread = settings, metrics, device_thread
        self._threads = ComputeThreads(device_thread)
        self._open_lanes = 0
        self._busy: set[Lane] = set()
        self._woken = asyncio.Event()
        self._journal, journal.on_room = journal, self._woken.set
        self._held_at = self._shed_at = self._began_at = -math.inf
        self._batch_seconds = 0.0

    @property
    def is_overloaded(self) -> bool:
        return time.monotonic() - self._shed_at < OVERLOADED_FOR_SECONDS

    @asynccontextmanager
    async def lane(
        self, track: Track, *, live: bool, start_seconds: float, report: Callable[[Result], None]
    ) -> AsyncIterator[Lane]:
        """However the block ends, open actions are closed and the slot is free afterwards."""
        stride = track.model.manifest.recipe.stride_seconds
        # A live lane holds more than the lag limit, so that it sheds rather than holds back.
        extra = math.ceil(2 * self._settings.max_lag_seconds / stride) if live else 0
        lane = Lane(
            track,
            live=live,
            start_seconds=start_seconds,
            capacity=LANE_CAPACITY + extra,
            report=report,
            wake=self._wake,
        )
        self._open_lanes += 1
        try:
            yield lane
        except asyncio.CancelledError:
            lane.abandon()
            raise
        finally:
            await self._close(lane)
        if lane.failure:
            raise lane.failure

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while self._may_run():
                await self._gather()
                await self._step(self._may_run())

    async def _gather(self) -> None:
        """Space batches out, so that they grow with the load. A snippet that finds the device
        idle does not wait, and nor does one that no other stream could join."""
        wait = self._began_at + self._settings.batch_wait_seconds - time.monotonic()
        if wait > 0 and len(self._busy) < min(self._open_lanes, self._settings.max_batch):
            await asyncio.sleep(wait)

    def _may_run(self) -> Collection[Lane]:
        """While the journal is full, only the streams that are closing."""
        if not self._journal.is_full:
            return self._busy
        self._held_at = math.inf
        return [lane for lane in self._busy if lane.waiting.ended]

    async def _step(self, lanes: Collection[Lane]) -> None:
        now, max_lag = time.monotonic(), self._settings.max_lag_seconds
        self._began_at, self._held_at = now, min(self._held_at, now)
        stale_before = now - max_lag + min(self._batch_seconds, max_lag / 2)
        for lane in (lane for lane in lanes if lane.live):
            if now - self._held_at < max_lag:
                lane.shed(stale_before, STORE_WAS_DOWN)
            elif lane.shed(stale_before):
                self._shed_at = now
        chosen = choose_batch(lanes, self._shares_of_batch(), now)
        self._busy = {lane for lane in self._busy if lane.waiting.items}
        batch = [Entry(lane.track, work) for lane, work in chosen]
        failure = None
        try:
            await self._threads.fit(batch)
            await asyncio.get_running_loop().run_in_executor(
                self._device_thread, run_batch, batch, self._settings.checkpoint_seconds
            )
        except Exception as error:
            log.exception("A batch failed.")
            failure = error
        if jobs := sum(isinstance(work, Job) for _, work in chosen):
            self._batch_seconds = time.monotonic() - now
            self._metrics.batch_size.observe(jobs)
        for (lane, _), entry in zip(chosen, batch, strict=True):
            self._deliver(lane, entry, failure)

    def _deliver(self, lane: Lane, entry: Entry, failure: Exception | None) -> None:
        try:
            if entry.handover:
                lane.report(entry.handover)
            if entry.outcome:
                lane.report(entry.outcome)
            else:
                lane.failure = failure
        except Exception as error:
            log.exception("A result could not be reported.")
            lane.failure = error
        if isinstance(entry.work, Finish):
            self._open_lanes -= 1
            lane.closed.set()

    def _shares_of_batch(self) -> Callable[[Lane, Work], float]:
        """How much of the next batch each piece of work fills, by count or else by time."""
        budget = self._settings.max_lag_seconds * BATCH_SHARE_OF_LAG

        @cache
        def share(model: LoadedModel, is_video: bool) -> float:
            if is_video and model.backbone:
                most = min(self._settings.max_batch, model.backbone.batch_size)
                return min(1, max(1 / most, (model.embed_seconds + model.step_seconds) / budget))
            # The journal can only be found full between batches.
            most = min(MOST_STREAMS_A_STEP, self._settings.store_buffer)
            return min(1, max(1 / most, model.step_seconds / budget))

        return lambda lane, work: (
            share(lane.track.model, isinstance(work.content, Snippet))
            if isinstance(work, Job)
            else 0.0
        )

    def _wake(self, lane: Lane) -> None:
        if lane.live and self._journal.is_full:  # no batch will come to shed it
            lane.shed(time.monotonic() - self._settings.max_lag_seconds, STORE_WAS_DOWN)
        self._busy.add(lane)
        self._woken.set()

    async def _close(self, lane: Lane) -> None:
        lane.finish()
        cancelled = None
        while not lane.closed.is_set():
            try:
                await lane.closed.wait()
            except asyncio.CancelledError as error:
                cancelled = error
                lane.abandon()
        if cancelled:
            raise cancelled

"""The loop that feeds the device: wait briefly, shed what is stale, run a batch, report."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from ontal.engine.lanes import Lane
from ontal.engine.runner import Entry, run_batch
from ontal.engine.scheduling import choose_batch
from ontal.engine.tracks import Track
from ontal.engine.work import Finish, Job, Outcome, Result, Work
from ontal.events.journal import Journal
from ontal.metrics import Metrics
from ontal.settings import ServerSettings
from ontal_models.backbones.backbone import Backbone
from ontal_models.video.snippets import Snippet

log = logging.getLogger(__name__)

LANE_CAPACITY = 32
# One batch may take this share of the lag limit, or a slow device could never keep the limit.
BATCH_SHARE_OF_LAG = 0.25
OVERLOADED_FOR_SECONDS = 30.0


class Engine:
    def __init__(
        self, settings: ServerSettings, metrics: Metrics, journal: Journal, device_thread: Executor
    ) -> None:
        self._settings, self._metrics, self._device_thread = settings, metrics, device_thread
        self._open_lanes = 0
        self._busy: set[Lane] = set()
        self._woken = asyncio.Event()
        self._journal, journal.on_room = journal, self._woken.set
        self._held_at = self._shed_at = -math.inf
        self._batch_seconds = 0.0
        self._snippet_seconds: WeakKeyDictionary[Backbone, float] = WeakKeyDictionary()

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
            wait = self._settings.batch_wait_seconds
            if wait and len(self._busy) < min(self._open_lanes, self._settings.max_batch):
                await asyncio.sleep(wait)
            while lanes := self._may_run():  # what came during a batch has waited long enough
                await self._step(lanes)
            self._woken.clear()

    def _may_run(self) -> Collection[Lane]:
        """While the journal is full, only the streams that are closing."""
        if not self._journal.is_full:
            return self._busy
        self._held_at = math.inf
        return [lane for lane in self._busy if lane.waiting.ended]

    async def _step(self, lanes: Collection[Lane]) -> None:
        now, max_lag = time.monotonic(), self._settings.max_lag_seconds
        self._held_at = min(self._held_at, now)
        stale_before = now - max_lag + min(self._batch_seconds, max_lag / 2)
        for lane in (lane for lane in lanes if lane.live):
            if now - self._held_at < max_lag:
                lane.shed(stale_before, "the event store was down")
            elif lane.shed(stale_before):
                self._shed_at = now
        chosen = choose_batch(lanes, self._share_of_batch, now)
        self._busy = {lane for lane in self._busy if lane.waiting.items}
        batch = [Entry(lane.track, work) for lane, work in chosen]
        failure = None
        try:
            loop = asyncio.get_running_loop()
            costs = await loop.run_in_executor(
                self._device_thread, run_batch, batch, self._settings.checkpoint_seconds
            )
            self._snippet_seconds.update(costs)
        except Exception as error:
            log.exception("A batch failed.")
            failure = error
        if jobs := sum(isinstance(work, Job) for _, work in chosen):
            self._batch_seconds = time.monotonic() - now
            self._metrics.batch_size.observe(jobs)
        for (lane, work), entry in zip(chosen, batch, strict=True):
            self._deliver(lane, work, entry, failure)

    def _deliver(self, lane: Lane, work: Work, entry: Entry, failure: Exception | None) -> None:
        try:
            for result in entry.results:
                lane.report(result)
        except Exception as error:
            log.exception("A result could not be reported.")
            lane.failure = error
        if not any(isinstance(result, Outcome) for result in entry.results):
            lane.failure = failure
        if isinstance(work, Finish):
            self._open_lanes -= 1
            lane.closed.set()

    def _share_of_batch(self, lane: Lane, work: Work) -> float:
        if not isinstance(work, Job):
            return 0.0
        share = 1 / self._settings.max_batch
        if isinstance(work.content, Snippet) and (backbone := lane.track.model.backbone):
            budget = self._settings.max_lag_seconds * BATCH_SHARE_OF_LAG
            cost = self._snippet_seconds.get(backbone, budget)
            return max(share, 1 / backbone.batch_size, cost / budget)
        return share

    def _wake(self, lane: Lane) -> None:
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

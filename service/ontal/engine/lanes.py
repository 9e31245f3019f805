"""One stream's waiting work. Its jobs and gaps tile stream time, with no hole and no overlap."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ontal.engine.tracks import Track
from ontal.engine.work import BRIDGED_SNIPPETS, SAME_SECONDS, Finish, Job, Result, Work
from ontal.mailbox import Mailbox
from ontal_models.video.snippets import Gap, Picture, Snippet


class Lane:
    def __init__(
        self,
        track: Track,
        *,
        live: bool,
        start_seconds: float,
        capacity: int,
        report: Callable[[Result], None],
        wake: Callable[["Lane"], None],
    ) -> None:
        self.track = track
        self.stride_seconds = track.model.manifest.recipe.stride_seconds
        self.live = live
        self.report = report
        self.covered_seconds = start_seconds
        self.end_seconds: float | None = None
        self.waiting: Mailbox[Work] = Mailbox()
        self.served_at = time.monotonic()
        self.closed = asyncio.Event()
        self.failure: Exception | None = None
        self._clip_frames = track.model.manifest.recipe.clip_frames
        self._capacity = capacity
        self._wake = wake
        self._skipped_pictures: tuple[Picture, ...] = ()

    async def add(self, content: Snippet | np.ndarray, arrived_at: float) -> None:
        """Queue the next snippet, waiting while the lane is full."""
        if len(self.waiting.items) >= self._capacity:
            # For half of it, so that a fast file is not woken for every snippet.
            await self.waiting.until(lambda: len(self.waiting.items) <= self._capacity // 2)
        if self.failure:
            raise self.failure
        end = self.covered_seconds + self.stride_seconds
        if isinstance(content, Snippet):
            end = content.end_seconds
            self.skip_to(end - self.stride_seconds, "no video")
        self._put(Job(content, self.covered_seconds, end, arrived_at, time.monotonic()))
        self.covered_seconds = end

    def skip_to(self, seconds: float, reason: str) -> None:
        if seconds > self.covered_seconds + SAME_SECONDS:
            self._put(Gap(self.covered_seconds, seconds, reason))
            self.covered_seconds = seconds

    def take(self) -> Work:
        work = self.waiting.take()
        if self._skipped_pictures and isinstance(work, Job) and isinstance(work.content, Snippet):
            self._keep_pictures(work.content)
            work.content = replace(work.content, pictures=self._skipped_pictures)
            self._skipped_pictures = ()
        return work

    def shed(self, arrived_before: float, reason: str = "overload") -> bool:
        """Turn stale jobs into one gap, and say whether there were any."""
        items = self.waiting.items
        first = next((item for item in items if isinstance(item, Job)), None)
        if first is None or first.arrived_at >= arrived_before:
            return False
        jobs = [item for item in items if isinstance(item, Job)]
        stale = sum(job.arrived_at < arrived_before for job in jobs)
        # Skip as much as can be bridged, so that a steady overload gives few gaps.
        self._skip_through(jobs[max(stale, min(BRIDGED_SNIPPETS, len(jobs) - 1)) - 1], reason)
        return True

    def abandon(self) -> None:
        """Drop the waiting jobs. A file can send them again; for a live stream they are a gap."""
        items = self.waiting.items
        jobs = [item for item in items if isinstance(item, Job)]
        if jobs and self.live:
            self._skip_through(jobs[-1], "the stream was stopped")
        elif jobs:
            finishing = isinstance(items[-1], Finish)
            items.clear()
            self.end_seconds = None
            items.extend([Finish(None)] if finishing else [])

    def finish(self) -> None:
        self._put(Finish(self.end_seconds))
        self.waiting.end()

    def _put(self, work: Work) -> None:
        self.waiting.put(work)
        self._wake(self)

    def _skip_through(self, last: Job, reason: str) -> None:
        items = self.waiting.items
        gaps: list[Gap] = []
        while (work := self.waiting.take()) and not isinstance(work, Finish):
            if isinstance(work, Job):
                self._keep_pictures(work.content)
            why = work.reason if isinstance(work, Gap) else reason
            start = gaps.pop().start_seconds if gaps and gaps[-1].reason == why else None
            gaps.append(Gap(work.start_seconds if start is None else start, work.end_seconds, why))
            if work is last:
                break
        items.extendleft(reversed(gaps))

    def _keep_pictures(self, content: Snippet | np.ndarray) -> None:
        """A snippet holds only its new pictures, so the next clip needs those that were skipped."""
        if isinstance(content, Snippet):
            pictures = self._skipped_pictures + content.pictures
            self._skipped_pictures = pictures[-self._clip_frames :]

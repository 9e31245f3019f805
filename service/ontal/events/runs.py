"""A run is one unbroken timeline of a stream. It numbers and stamps the stream's events."""

import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from ontal.engine.work import SAME_SECONDS
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.oat.detections import Detection

KINDS = {
    "started": pb.EVENT_KIND_STARTED,
    "completed": pb.EVENT_KIND_COMPLETED,
    "cancelled": pb.EVENT_KIND_CANCELLED,
}
# A camera's clock may run this much slower than ours without its events drifting.
CLOCK_DRIFT = 1e-3
LONGEST_DELIVERY_SECONDS = 30.0
LATEST_TIMESTAMP = 253_402_300_799  # the end of the year 9999, and of protobuf's Timestamp


class Run:
    def __init__(
        self, stream: str, resume: pb.ResumePoint | None, publish: Callable[[pb.Event], None]
    ) -> None:
        resume = resume or pb.ResumePoint(run=uuid.uuid4().hex)
        self.stream = stream
        self.id = resume.run
        self.sequence = resume.sequence
        self.position_seconds = resume.position_seconds
        self.model = ""
        self.origin: float | None = None  # the wall-clock time of stream time zero
        self._publish = publish
        self._emitted_seconds = 0.0
        self._started: dict[int, tuple[str, Detection]] = {}
        # From which stream time on the source's clock was ahead by how much.
        self._source_offsets: deque[tuple[float, float]] = deque(maxlen=256)
        if resume.HasField("source_seconds"):
            self.note_source_clock(resume.position_seconds, resume.source_seconds)

    def resume_point(self) -> pb.ResumePoint:
        return pb.ResumePoint(
            run=self.id,
            position_seconds=self.position_seconds,
            sequence=self.sequence,
            source_seconds=self.source_seconds(self.position_seconds),
        )

    def seconds_now(self) -> float:
        """The stream time that a live source has reached, whether or not we can see it."""
        elapsed = 0.0 if self.origin is None else time.time() - self.origin
        return max(self.position_seconds, elapsed)

    def note_arrival(self, seconds: float, wall_time: float) -> None:
        """Video is only ever late, so the earliest arrivals show best when it was taken."""
        origin = wall_time - seconds
        if self.origin is not None and origin - self.origin < LONGEST_DELIVERY_SECONDS:
            origin = min(origin, self.origin + CLOCK_DRIFT * (seconds - self.position_seconds))
        self.origin = origin

    def note_source_clock(self, seconds: float, source_seconds: float) -> None:
        offsets, offset = self._source_offsets, source_seconds - seconds
        if not offsets or abs(offsets[-1][1] - offset) > SAME_SECONDS:
            offsets.append((seconds, offset))

    def source_seconds(self, seconds: float) -> float | None:
        for since, offset in reversed(self._source_offsets):
            if since <= seconds:
                return seconds + offset
        return seconds + self._source_offsets[0][1] if self._source_offsets else None

    def report_detection(self, found: Detection) -> None:
        opened = self._started.pop(found.number, None)
        id = opened[0] if opened else uuid.uuid4().hex
        if found.kind == "started":
            self._started[found.number] = id, found
        self._emit(
            KINDS[found.kind],
            found.start_seconds,
            found.end_seconds,
            id=id,
            label=found.label,
            score=found.score,
            emitted_seconds=found.emitted_seconds,
            truncated=found.truncated,
        )

    def cancel_started(self) -> None:
        """Keep the promise of every `started` event, even if the detector failed."""
        for id, found in self._started.values():
            kind = pb.EVENT_KIND_CANCELLED
            self._emit(kind, found.start_seconds, None, id=id, label=found.label, truncated=True)
        self._started.clear()

    def report_gap(self, end_seconds: float, reason: str) -> None:
        start, self.position_seconds = self.position_seconds, end_seconds
        self._emit(pb.EVENT_KIND_GAP, start, end_seconds, reason=reason)

    def report_offline(self, reason: str) -> None:
        self._emit(pb.EVENT_KIND_OFFLINE, self.position_seconds, None, reason=reason)

    def report_online(self, seconds: float) -> None:
        self._emit(pb.EVENT_KIND_ONLINE, seconds, None, emitted_seconds=seconds)

    def _emit(
        self, kind: pb.EventKind.ValueType, start: float, end: float | None, **fields: Any
    ) -> None:
        self.sequence += 1
        event = pb.Event(
            kind=kind,
            stream=self.stream,
            run=self.id,
            sequence=self.sequence,
            model=self.model,
            start_seconds=start,
            end_seconds=end,
            source_start_seconds=self.source_seconds(start),
            source_end_seconds=None if end is None else self.source_seconds(end),
            **{"id": uuid.uuid4().hex, "emitted_seconds": self.position_seconds, **fields},
        )
        # A video may end inside its last snippet, whose own events have been emitted already.
        self._emitted_seconds = max(self._emitted_seconds, event.emitted_seconds)
        event.emitted_seconds = self._emitted_seconds
        origin = time.time() - self.position_seconds if self.origin is None else self.origin
        for stamp, seconds in ((event.start_time, start), (event.end_time, end)):
            if seconds is not None:
                stamp.FromMicroseconds(round(min(origin + seconds, LATEST_TIMESTAMP) * 1e6))
        self._publish(event)

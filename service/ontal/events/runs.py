"""A run is one unbroken timeline of a stream. It numbers and stamps the stream's events."""

import time
import uuid
from typing import Any, Self

from ontal.events.checkpoints import OpenAction, RunState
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
KEPT_SOURCE_OFFSETS = 256
SAME_OFFSET_SECONDS = 1e-4


class Run:
    def __init__(self, stream: str, state: RunState) -> None:
        self.stream, self.state = stream, state
        self._made: list[pb.Event] = []

    @classmethod
    def from_point(cls, stream: str, point: pb.ResumePoint) -> Self:
        """On the sender's word, when the store knows nothing of the run."""
        position = point.position_seconds
        run = cls(
            stream, RunState(id=point.run, sequence=point.sequence, position_seconds=position)
        )
        if point.HasField("source_seconds"):
            run.note_source_clock(position, point.source_seconds)
        return run

    @property
    def position_seconds(self) -> float:
        return self.state.position_seconds

    def take_events(self) -> list[pb.Event]:
        events, self._made = self._made, []
        return events

    def seconds_now(self) -> float:
        """The stream time that a live source has reached, whether or not we can see it."""
        origin = self.state.origin
        return max(self.position_seconds, 0.0 if origin is None else time.time() - origin)

    def note_arrival(self, seconds: float, wall_time: float) -> None:
        """Video is only ever late, so the earliest arrivals show best when it was taken."""
        origin, known = wall_time - seconds, self.state.origin
        if known is not None and origin - known < LONGEST_DELIVERY_SECONDS:
            origin = min(origin, known + CLOCK_DRIFT * (seconds - self.position_seconds))
        self.state.origin = origin

    def note_source_clock(self, seconds: float, source_seconds: float) -> None:
        offsets, offset = self.state.source_offsets, source_seconds - seconds
        if not offsets or abs(offsets[-1][1] - offset) > SAME_OFFSET_SECONDS:
            offsets.append((seconds, offset))
            del offsets[:-KEPT_SOURCE_OFFSETS]

    def source_seconds(self, seconds: float) -> float | None:
        offsets = self.state.source_offsets
        for since, offset in reversed(offsets):
            if since <= seconds:
                return seconds + offset
        return seconds + offsets[0][1] if offsets else None

    def report_detection(self, found: Detection) -> None:
        opened = self.state.started.pop(found.number, None)
        id = opened.id if opened else uuid.uuid4().hex
        if found.kind == "started":
            action = OpenAction(id=id, label=found.label, start_seconds=found.start_seconds)
            self.state.started[found.number] = action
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
        for action in self.state.started.values():
            fields = {"id": action.id, "label": action.label, "truncated": True}
            self._emit(pb.EVENT_KIND_CANCELLED, action.start_seconds, None, **fields)
        self.state.started.clear()

    def report_gap(self, end_seconds: float, reason: str) -> None:
        start, self.state.position_seconds = self.position_seconds, end_seconds
        self._emit(pb.EVENT_KIND_GAP, start, end_seconds, reason=reason)

    def report_offline(self, reason: str) -> None:
        self._emit(pb.EVENT_KIND_OFFLINE, self.position_seconds, None, reason=reason)

    def report_online(self, seconds: float) -> None:
        self._emit(pb.EVENT_KIND_ONLINE, seconds, None, emitted_seconds=seconds)

    def _emit(
        self, kind: pb.EventKind.ValueType, start: float, end: float | None, **fields: Any
    ) -> None:
        state = self.state
        state.sequence += 1
        event = pb.Event(
            kind=kind,
            stream=self.stream,
            run=state.id,
            sequence=state.sequence,
            model=state.model,
            start_seconds=start,
            end_seconds=end,
            source_start_seconds=self.source_seconds(start),
            source_end_seconds=None if end is None else self.source_seconds(end),
            **{"id": uuid.uuid4().hex, "emitted_seconds": self.position_seconds, **fields},
        )
        # A video may end inside its last snippet, whose own events have been emitted already.
        state.emitted_seconds = max(state.emitted_seconds, event.emitted_seconds)
        event.emitted_seconds = state.emitted_seconds
        origin = time.time() - self.position_seconds if state.origin is None else state.origin
        for stamp, seconds in ((event.start_time, start), (event.end_time, end)):
            if seconds is not None:
                stamp.FromMicroseconds(round(min(origin + seconds, LATEST_TIMESTAMP) * 1e6))
        self._made.append(event)

"""Which events a reader wants, and which of the log's indexes finds them."""

from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from ontal.events.cursors import LAST_POSITION, position_at
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

MAX_FILTER_BYTES = 256 << 10
# With more keys than this, reading the whole log is no slower than merging indexes.
MAX_INDEXES = 8

Index = tuple[Literal["stream", "label"], str]


class Selection:
    def __init__(self, filter: pb.EventFilter | None = None) -> None:
        filter = filter or pb.EventFilter()
        if filter.ByteSize() > MAX_FILTER_BYTES:
            raise InputError(f"A filter may have at most {MAX_FILTER_BYTES >> 10} KB.")
        if not 0 <= filter.min_score <= 1:
            raise InputError(f"The lowest score must be from 0 to 1, not {filter.min_score:g}.")
        self.streams, self._classes = frozenset(filter.streams), frozenset(filter.classes)
        self._kinds, self._min_score = frozenset(filter.kinds), filter.min_score
        # The positions from `first` to `last` lie within the filter's times.
        self.first = _position(filter.since) if filter.HasField("since") else 0
        self.last = _position(filter.until) - 1 if filter.HasField("until") else LAST_POSITION

    def matches(self, event: pb.Event) -> bool:
        """Events without a class pass the tests of class and score: silence must not hide a gap."""
        if self.streams and event.stream not in self.streams:
            return False
        if self._kinds and event.kind not in self._kinds:
            return False
        if not event.label:
            return True
        return event.score >= self._min_score and (
            not self._classes or event.label in self._classes
        )

    def indexes(self) -> list[Index | None]:
        """Together they hold every match. None is the whole log."""
        if 0 < len(self.streams) <= MAX_INDEXES:
            return [("stream", stream) for stream in self.streams]
        if 0 < len(self._classes) <= MAX_INDEXES:
            return [("label", label) for label in {"", *self._classes}]
        return [None]


def _position(time: Timestamp) -> int:
    return position_at(time.seconds + time.nanos / 1e9)

"""Finding the segments near a time without looking at all of them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from ontal_models.labels.records import Segment


class SpanIndex:
    """The segments of one video, ordered by start."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self.segments = sorted(segments, key=lambda segment: segment.start_seconds)
        self._starts = [segment.start_seconds for segment in self.segments]
        self._latest_ends = list(accumulate((span.end_seconds for span in self.segments), max))

    def touching(self, start_seconds: float, end_seconds: float) -> list[Segment]:
        """The segments that share at least an instant with the span."""
        first = bisect_left(self._latest_ends, start_seconds)
        last = bisect_right(self._starts, end_seconds)
        return [span for span in self.segments[first:last] if span.end_seconds >= start_seconds]


def index_by_video(segments: Iterable[Segment]) -> defaultdict[str, SpanIndex]:
    grouped = defaultdict(list)
    for segment in segments:
        grouped[segment.video_id].append(segment)
    indexes = {video_id: SpanIndex(spans) for video_id, spans in grouped.items()}
    return defaultdict(lambda: SpanIndex([]), indexes)

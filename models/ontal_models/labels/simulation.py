"""The points that someone would have labelled, read off full segment labels."""

from collections.abc import Iterable, Mapping

from ontal_models.labels.records import BACKGROUND, Labels, Point
from ontal_models.labels.spans import SpanIndex, index_by_video


def points_from_segments(labels: Labels, times: Mapping[str, Iterable[float]]) -> Labels:
    """One point for each action at each time. A time in an ignored span and no action gets none."""
    actions, ignored = index_by_video(labels.segments), index_by_video(labels.ignored)
    points = []
    for video_id, video_times in times.items():
        for seconds in video_times:
            names = _labels_at(actions[video_id], seconds)
            if not names and not _labels_at(ignored[video_id], seconds):
                names = [BACKGROUND]
            points += [
                Point(video_id, seconds, name, f"{video_id} at {seconds:g} s") for name in names
            ]
    return Labels(
        points, videos={point.video_id: labels.videos[point.video_id] for point in points}
    )


def _labels_at(index: SpanIndex, seconds: float) -> list[str]:
    """A segment holds its start and not its end, so back-to-back actions never share a frame."""
    spans = index.touching(seconds, seconds)
    return sorted({span.label for span in spans if seconds < span.end_seconds})

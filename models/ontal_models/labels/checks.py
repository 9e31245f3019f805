"""Labels held against the recordings that they describe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import PureWindowsPath

from ontal_models.errors import InputError
from ontal_models.labels.records import Labels, Point, Segment

# Labelling tools round times, and features lack a video's last partial snippet.
END_TOLERANCE_SECONDS = 1.0


def some(items: Sequence[str], shown: int = 3) -> str:
    """The first few items, and a count of the rest."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def match_videos(labels: Labels, ids: Iterable[str]) -> Labels:
    """The labels under the recordings' ids, which a file may have spelt with a folder or suffix."""
    known = set(ids)
    names = {video: _recording_id(video, known) for video in labels.videos}
    if unknown := [video for video, name in names.items() if name not in known]:
        origins = {record.video_id: record.origin for record in reversed(_records(labels))}
        named = [f"{v!r} ({origins[v]})" if origins.get(v) else repr(v) for v in unknown]
        close = get_close_matches(unknown[0], known, n=1, cutoff=0.8)
        hint = f"; the closest recording is {close[0]!r}" if close else ""
        raise InputError(f"The labels name videos that have no recording: {some(named)}{hint}.")
    return rename_videos(labels, names)


def rename_videos(labels: Labels, names: Mapping[str, str]) -> Labels:
    if all(old == new for old, new in names.items()):
        return labels
    first_spelling: dict[str, str] = {}
    for old, new in names.items():
        if (other := first_spelling.setdefault(new, old)) != old:
            raise InputError(f"The labels name the video {new!r} twice, as {other!r} and {old!r}.")
    return Labels(
        [replace(point, video_id=names[point.video_id]) for point in labels.points],
        [replace(span, video_id=names[span.video_id]) for span in labels.segments],
        [replace(span, video_id=names[span.video_id]) for span in labels.ignored],
        {names[video]: facts for video, facts in labels.videos.items()},
    )


def past_the_end(labels: Labels, durations: Mapping[str, float]) -> str | None:
    """A sentence that names the labels which lie after their video's end, if there are any."""
    late = []
    for record in _records(labels):
        seconds = record.seconds if isinstance(record, Point) else record.end_seconds
        duration = durations.get(record.video_id)
        if duration is not None and seconds > duration + END_TOLERANCE_SECONDS:
            late.append(
                f"{record.origin} ({seconds:g} s, but {record.video_id!r} lasts {duration:g} s)"
            )
    return f"Labels lie past the end of their video: {some(late)}." if late else None


def check_durations(labels: Labels, durations: Mapping[str, float]) -> None:
    if problem := past_the_end(labels, durations):
        raise InputError(problem)


def _records(labels: Labels) -> list[Point | Segment]:
    return [*labels.points, *labels.segments, *labels.ignored]


def _recording_id(video: str, known: set[str]) -> str:
    path = PureWindowsPath(video)  # understands both kinds of slash
    return next((name for name in (video, path.name, path.stem) if name in known), video)

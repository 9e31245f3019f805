"""Labels held against themselves, and against the recordings that they describe."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import PureWindowsPath

from ontal_models.errors import InputError
from ontal_models.labels.records import BACKGROUND, Labels, Point, Segment
from ontal_models.labels.values import parse_name, spelling_key
from ontal_models.video.files import FEATURE_SUFFIX, VIDEO_SUFFIXES

# Labelling tools round times, and features lack a video's last partial snippet.
END_TOLERANCE_SECONDS = 1.0


def some(items: Sequence[str], shown: int = 3) -> str:
    """The first few items, and a count of the rest."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + rest


def check_consistency(labels: Labels) -> None:
    if labels.points and (spans := labels.segments or labels.ignored):
        raise InputError(
            f"{labels.points[0].origin} is a point and {spans[0].origin} is a segment, "
            "but labels must all be of one kind."
        )
    for span in (*labels.segments, *labels.ignored):
        if span.end_seconds < span.start_seconds:
            raise InputError(
                f"{span.origin} ends at {span.end_seconds:g} s, "
                f"before it starts at {span.start_seconds:g} s."
            )
    _check_spelling(labels)
    empty = {(p.video_id, p.seconds): p for p in labels.points if p.label == BACKGROUND}
    for point in labels.points:
        if point.label != BACKGROUND and (other := empty.get((point.video_id, point.seconds))):
            raise InputError(
                f"{point.origin} labels a frame {point.label!r}, "
                f"but {other.origin} labels it {BACKGROUND}."
            )


def repeats(labels: Labels) -> str | None:
    """A sentence that names the labels which were already given, if there are any."""
    first: dict[Point | Segment, Point | Segment] = {}
    again = [each.origin for each in _records(labels) if first.setdefault(each, each) is not each]
    return f"Some labels repeat an earlier one and count twice: {some(again)}." if again else None


def distinct_video_ids(paths: Mapping[str, str], source: str) -> dict[str, str]:
    """The video id of each file that a labelling tool names: its name without folder or suffix."""
    ids: dict[str, str] = {}
    path_of: dict[str, str] = {}
    for key, path in paths.items():
        try:
            ids[key] = parse_name(PureWindowsPath(path).stem)
        except ValueError as error:
            raise InputError(f"{source} names the video {path!r}: {error}.") from None
        if (other := path_of.setdefault(ids[key], path)) != path:
            raise InputError(f"{source} names {other!r} and {path!r}, which share one video id.")
    return ids


def match_videos(labels: Labels, ids: Iterable[str]) -> Labels:
    """The labels under the recordings' ids. Every labelled video must have a recording."""
    known = set(ids)
    labels = respell_videos(labels, known)
    if unknown := [video for video in labels.videos if video not in known]:
        origins = {record.video_id: record.origin for record in reversed(_records(labels))}
        named = [f"{v!r} ({origins[v]})" if origins.get(v) else repr(v) for v in unknown]
        close = get_close_matches(unknown[0], known - labels.videos.keys(), n=1, cutoff=0.8)
        hint = f"; the closest recording is {close[0]!r}" if close else ""
        raise InputError(f"The labels name videos that have no recording: {some(named)}{hint}.")
    return labels


def respelt_ids(videos: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """Which of the ids each video means, if it was spelt with a folder or a suffix."""
    known = {unicodedata.normalize("NFC", name): name for name in ids}
    names: dict[str, str] = {}
    spelt: dict[str, str] = {}
    for video in videos:
        path = PureWindowsPath(video)  # understands both kinds of slash
        spellings = [video, path.name]
        if path.suffix.lower() in (FEATURE_SUFFIX, *VIDEO_SUFFIXES):
            spellings.append(path.stem)
        names[video] = next((known[name] for name in spellings if name in known), video)
        if (other := spelt.setdefault(names[video], video)) != video:
            raise InputError(f"The labels name one video twice, as {other!r} and {video!r}.")
    return names


def respell_videos(labels: Labels, ids: Iterable[str]) -> Labels:
    names = respelt_ids(labels.videos, ids)
    if all(old == new for old, new in names.items()):
        return labels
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
            late.append(f"{record.origin} (at {seconds:g} s of {duration:g} s)")
    return f"Labels lie past the end of their video: {some(late)}." if late else None


def check_durations(labels: Labels, durations: Mapping[str, float]) -> None:
    if problem := past_the_end(labels, durations):
        raise InputError(problem)


def _check_spelling(labels: Labels) -> None:
    origins: dict[str, str] = {}
    for record in _records(labels):
        origins.setdefault(record.label, record.origin)
    spellings: dict[str, str] = {}
    for label, origin in origins.items():
        if (other := spellings.setdefault(spelling_key(label), label)) != label:
            raise InputError(
                f"One class is spelt two ways: {other!r} ({origins[other]}) "
                f"and {label!r} ({origin})."
            )


def _records(labels: Labels) -> list[Point | Segment]:
    return [*labels.points, *labels.segments, *labels.ignored]

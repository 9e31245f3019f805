"""Label files in, checked `Labels` out. The format is told from the content."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ontal_models.errors import InputError
from ontal_models.labels.checks import check_consistency, repeats, some
from ontal_models.labels.documents import parse_json, read_text
from ontal_models.labels.formats import activitynet, label_studio, table, thumos, via
from ontal_models.labels.records import Labels, Point, Record, Segment

_logger = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_JSON_START = re.compile(r"\s*(\{|\[\s*[\[\]{])")


def read_labels(
    path: Path, frame_rate: float | None = None, via_attribute: str | None = None
) -> Labels:
    """Read one label file, or all those in a folder.

    `frame_rate` is for files that count in frames, and `via_attribute` names the attribute that
    holds the classes in a VIA project that uses several.
    """
    labels = Labels.collect(_points_if_instants(list(_records(path, frame_rate, via_attribute))))
    if not (labels.points or labels.segments or labels.ignored):
        raise InputError(f"{path} holds no labels.")
    check_consistency(labels)
    if repeated := repeats(labels):
        _logger.warning(repeated)
    if labels.points:
        # Points say nothing of the frames between them, so a video with none is unlabelled.
        labelled = {point.video_id for point in labels.points}
        if bare := [repr(video) for video in labels.videos if video not in labelled]:
            _logger.warning(f"{path.name}: left out videos with no point: {some(bare)}.")
            return labels.only(labelled)
    return labels


def read_groups(path: Path) -> dict[str, str]:
    """Each video's group, from a table `video_id,group` or from labels that name groups."""
    videos = Labels.collect(_records(path, None, None)).videos
    if not (groups := {video: facts.group for video, facts in videos.items() if facts.group}):
        raise InputError(f"{path} names no groups; it needs the columns video_id and group.")
    return groups


def _records(path: Path, frame_rate: float | None, via_attribute: str | None) -> Iterator[Record]:
    files = [path]
    if path.is_dir():
        files = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in _SUFFIXES)
    several_subsets = len({thumos.subset_of(file) for file in files} - {None}) > 1
    for file in files:
        text = read_text(file)
        if thumos.recognises(file, text):
            yield from thumos.read(file, text, with_subset=several_subsets)
        elif not text.strip():
            raise InputError(f"{file} is empty.")
        elif file.suffix.lower() == ".json" or _JSON_START.match(text):
            yield from _json_records(text, file.name, frame_rate, via_attribute)
        else:
            yield from table.read(text, file.name, frame_rate)


def _json_records(
    text: str, source: str, frame_rate: float | None, via_attribute: str | None
) -> Iterator[Record]:
    document = parse_json(text, source)
    if via.recognises(document):
        return via.read(document, source, via_attribute)
    if activitynet.recognises(document):
        return activitynet.read(document, source)
    if label_studio.recognises(document):
        return label_studio.read(document, source, frame_rate)
    if isinstance(document, dict) and "results" in document:
        raise InputError(f"{source} holds predictions, not labels.")
    raise InputError(
        f'{source} is not ActivityNet labels (with a "database"), a VIA 3 project '
        "or a Label Studio export."
    )


def _points_if_instants(records: list[Record]) -> list[Record]:
    """Tools that know only segments save a point as a segment of no length."""
    if any(
        isinstance(each, Segment) and each.start_seconds != each.end_seconds for each in records
    ):
        return records
    return [
        Point(each.video_id, each.start_seconds, each.label, each.origin)
        if isinstance(each, Segment)
        else each
        for each in records
    ]

"""THUMOS'14 class files: `Diving_test.txt` has a line `video start end` for each instance."""

import re
from collections.abc import Iterator
from pathlib import Path

from ontal_models.errors import InputError
from ontal_models.labels.records import Record, Segment, Video, VideoFacts
from ontal_models.labels.values import is_time, parse_name, parse_seconds

_FILE_NAME = re.compile(r"(?P<label>.+)_(?P<subset>train|val|validation|test)\.txt", re.IGNORECASE)


def subset_of(path: Path) -> str | None:
    named = _FILE_NAME.fullmatch(path.name)
    return named["subset"] if named else None


def recognises(path: Path, text: str) -> bool:
    """Whether it is a class file. An empty one is a class with no instance in its subset."""
    first = text.lstrip().partition("\n")[0].split()
    is_instance = len(first) == 3 and "," not in first[0] and all(map(is_time, first[1:]))
    return subset_of(path) is not None and (is_instance or not first)


def read(path: Path, text: str, with_subset: bool) -> Iterator[Record]:
    facts = VideoFacts(subset=subset_of(path) if with_subset else None)
    for number, line in enumerate(text.split("\n"), 1):
        if not (cells := line.split()):
            continue
        origin = f"{path.name} row {number}"
        try:
            if len(cells) != 3:
                raise ValueError("expected a video id, a start and an end")
            video_id, label = parse_name(cells[0]), parse_name(path.name.rpartition("_")[0])
            yield Segment(video_id, parse_seconds(cells[1]), parse_seconds(cells[2]), label, origin)
            yield Video(video_id, facts, origin)
        except ValueError as error:
            raise InputError(f"{origin}: {error}.") from None

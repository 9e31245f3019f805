"""ActivityNet's JSON: `{"database": {video id: {"annotations": [{"label", "segment"}]}}}`."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ontal_models.labels.documents import validated
from ontal_models.labels.records import Record, Segment, Video, VideoFacts
from ontal_models.labels.values import Name, OptionalName, Seconds


class _Annotation(BaseModel):
    label: Name
    segment: tuple[Seconds, Seconds]


class _Entry(BaseModel):
    annotations: list[_Annotation]
    subset: OptionalName = None
    group: OptionalName = None
    duration: Seconds | None = None


_DATABASE = TypeAdapter(dict[Name, _Entry])


def recognises(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    first = next(iter(document.values()), None)
    return "database" in document or (isinstance(first, dict) and "annotations" in first)


def read(document: dict[str, Any], source: str) -> Iterator[Record]:
    for video_id, entry in validated(_DATABASE, document.get("database", document), source).items():
        yield Video(video_id, VideoFacts(entry.subset, entry.group, entry.duration), source)
        for number, annotation in enumerate(entry.annotations, 1):
            origin = f"{source} annotation {number} of {video_id}"
            yield Segment(video_id, *annotation.segment, annotation.label, origin)

"""Label Studio timelines: JSON and JSON-MIN exports, storage files and webhook payloads."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote

from pydantic import BaseModel, Field, TypeAdapter

from ontal_models.errors import InputError
from ontal_models.labels.checks import distinct_video_ids, some
from ontal_models.labels.documents import validated
from ontal_models.labels.records import Record, Segment, Video
from ontal_models.labels.values import Name, Seconds

_logger = logging.getLogger(__name__)

_DEFAULT_FRAME_RATE = "24"  # of the Video tag
_VIDEO_KEYS = ("video", "video_url", "videoUrl", "url", "$undefined$")
_VIDEO_FILE = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|ogv)($|\?)", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"(?<=upload/)(\d+/)?[0-9a-f]{8}-")


class _Frames(BaseModel):
    """Counted from 1, both ends included."""

    start: int = Field(ge=0, lt=2**32)
    end: int = Field(ge=0, lt=2**32)


class _Value(BaseModel):
    ranges: list[_Frames] = []
    timelinelabels: list[Name] = []
    # A video that is labelled on its audio track has regions in seconds.
    start: Seconds | None = None
    end: Seconds | None = None
    labels: list[Name] = []

    @property
    def in_seconds(self) -> tuple[float, float] | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


class _Result(BaseModel):
    value: _Value = Field(default_factory=_Value)


class _Annotation(BaseModel):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None

    @property
    def precedence(self) -> tuple[bool, str]:
        return self.ground_truth, self.updated_at or ""


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    label_config: str | None = None


_TASKS = TypeAdapter(list[_Task])


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and not first.keys().isdisjoint(
        ("data", "task", "annotation_id", "annotator")
    )


def read(document: Any, source: str, frame_rate: float | None) -> Iterator[Record]:
    entries = document if isinstance(document, list) else [document]
    tasks = validated(_TASKS, [_as_task(entry) for entry in entries], source)
    paths = [_video_path(task, f"{source} task {n}") for n, task in enumerate(tasks, 1)]
    ids = distinct_video_ids({path: path for path in paths}, source)
    found: dict[str, list[tuple[_Annotation, _Task]]] = defaultdict(list)
    for path, task in zip(paths, tasks, strict=True):
        found[ids[path]] += [(each, task) for each in task.annotations if not each.was_cancelled]

    if waiting := [repr(video_id) for video_id, choices in found.items() if not choices]:
        _logger.warning(f"{source}: left out tasks that are skipped or not done: {some(waiting)}.")
    if several := [repr(video_id) for video_id, choices in found.items() if len(choices) > 1]:
        _logger.warning(
            f"{source}: took the ground truth, or else the newest, of several annotations "
            f"of {some(several)}."
        )
    chosen = {
        video_id: max(reversed(choices), key=lambda each: each[0].precedence)
        for video_id, choices in found.items()
        if choices
    }
    yield from _records(chosen, source, frame_rate)


def _records(
    chosen: dict[str, tuple[_Annotation, _Task]], source: str, frame_rate: float | None
) -> Iterator[Record]:
    values = [result.value for annotation, _ in chosen.values() for result in annotation.result]
    if others := sum(not (value.ranges or value.in_seconds) for value in values):
        _logger.warning(f"{source}: left out {others} results that are not timeline regions.")
    are_points = all(frames.start == frames.end for value in values for frames in value.ranges)
    for video_id, (annotation, task) in chosen.items():
        yield Video(video_id, origin=source)
        for number, result in enumerate(annotation.result, 1):
            value, origin = result.value, f"{source} region {number} of {video_id}"
            spans = [value.in_seconds] if value.in_seconds else []
            for frames in value.ranges:
                rate = frame_rate or _frame_rate(task, source)
                start = max(0, frames.start - 1) / rate
                spans.append((start, start if are_points else frames.end / rate))
            labels = value.timelinelabels or value.labels
            if spans and not labels:
                raise InputError(f"{origin} has no label.")
            yield from (Segment(video_id, *span, name, origin) for span in spans for name in labels)


def _as_task(entry: Any) -> Any:
    """Every shape, rearranged as a task of the full JSON export."""
    match entry:
        case {
            "annotation": annotation,
            "task": {"data": data},
            "project": {"label_config": config},
        }:
            return {"data": data, "annotations": [annotation], "label_config": config}
        case {"annotation": annotation, "task": {"data": data}}:
            return {"data": data, "annotations": [annotation]}
        case {"result": _, "task": {"data": data}}:
            return {"data": data, "annotations": [entry]}
        case dict() if "data" not in entry:  # JSON-MIN: the data and the results side by side
            lists = [each for each in entry.values() if isinstance(each, list)]
            result = [
                {"value": value} for each in lists for value in each if isinstance(value, dict)
            ]
            annotation = {"result": result, "updated_at": entry.get("updated_at")}
            is_done = result or entry.get("annotation_id")
            return {"data": entry, "annotations": [annotation] if is_done else []}
    return entry


def _video_path(task: _Task, origin: str) -> str:
    texts = {key: value for key, value in task.data.items() if isinstance(value, str)}
    paths = [texts[key] for key in _VIDEO_KEYS if texts.get(key)]
    paths += [text for text in texts.values() if _VIDEO_FILE.search(text)]
    if not paths:
        raise InputError(f"{origin} names no video file.")
    address, _, query = paths[0].partition("?")
    # Files served from a local folder are named in the query, and uploads get a random prefix.
    path = parse_qs(query).get("d", [unquote(address)])[0]
    return _UPLOAD_PREFIX.sub("", path)


def _frame_rate(task: _Task, source: str) -> float:
    keys = ["fps", "frame_rate", "framerate", "frameRate"]
    written: object = None
    if task.label_config:
        setting = re.search(r"""\bframerate\s*=\s*["']([^"']*)""", task.label_config, re.IGNORECASE)
        written = setting[1] if setting else _DEFAULT_FRAME_RATE
        keys = [str(written)[1:]] if str(written).startswith("$") else []
    written = next((task.data[key] for key in keys if key in task.data), written)
    if re.fullmatch(r"[1-9]\d{0,3}(\.\d*)?", str(written)):
        return float(str(written))
    raise InputError(
        f"{source} counts in frames and gives no frame rate; run `ontal labels convert` on it "
        "with --frame-rate and the frameRate of the project's Video tag (24 if it has none)."
    )

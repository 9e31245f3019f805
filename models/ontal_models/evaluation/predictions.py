"""Detected instances, and the ActivityNet results file that stores them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, TypeAdapter

from ontal_models.errors import InputError
from ontal_models.labels.documents import parse_json, read_text, validated
from ontal_models.labels.values import MAX_SECONDS, Name


@dataclass(frozen=True, slots=True)
class Prediction:
    video_id: str
    start_seconds: float
    end_seconds: float
    label: str
    score: float
    emitted_seconds: float | None = None


@dataclass(frozen=True)
class Results:
    """`video_ids` lists every analysed video, also those in which nothing was found."""

    predictions: list[Prediction]
    video_ids: list[str]


def write_results(path: Path, predictions: Iterable[Prediction], video_ids: Iterable[str]) -> None:
    results: dict[str, list[dict[str, object]]] = {video_id: [] for video_id in video_ids}
    for prediction in predictions:
        entry: dict[str, object] = {
            "segment": [float(prediction.start_seconds), float(prediction.end_seconds)],
            "label": prediction.label,
            "score": float(prediction.score),
        }
        if prediction.emitted_seconds is not None:
            entry["gentime"] = float(prediction.emitted_seconds)
        results.setdefault(prediction.video_id, []).append(entry)
    document = {"version": "VERSION 1.3", "external_data": {}, "results": results}
    try:
        path.write_text(json.dumps(document) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def read_results(path: Path) -> Results:
    document = parse_json(read_text(path), path.name)
    if not isinstance(document, dict) or "results" not in document:
        raise InputError(
            f'{path.name} has no "results"; predictions are what `ontal detect --output` writes.'
        )
    results = validated(_RESULTS, document["results"], path.name)
    predictions = [
        Prediction(video_id, *entry.segment, entry.label, entry.score, entry.gentime)
        for video_id, entries in results.items()
        for entry in entries
    ]
    return Results(predictions, list(results))


# Other detectors predict starts before the video's own.
_Time = Annotated[float, Field(ge=-MAX_SECONDS, le=MAX_SECONDS)]


@dataclass(slots=True)
class _Entry:
    segment: tuple[_Time, _Time]
    label: Name
    score: FiniteFloat
    gentime: _Time | None = None

    def __post_init__(self) -> None:
        if self.segment[1] < self.segment[0]:
            raise ValueError("the segment ends before it starts")


_RESULTS = TypeAdapter(dict[str, list[_Entry]])

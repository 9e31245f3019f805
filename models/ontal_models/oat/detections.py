"""What goes into a stream's detector and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class StreamOptions:
    threshold: float | None = None  # the model's own if not given
    class_thresholds: Mapping[str, float] = field(default_factory=dict)
    classes: frozenset[str] | None = None  # all if not given
    early: bool = False  # emit without waiting for the predicted end


@dataclass(frozen=True)
class Detection:
    kind: Literal["started", "completed", "cancelled"]
    number: int  # counts a stream's actions; a `started` shares it with the event that closes it
    label: str
    score: float
    start_seconds: float
    end_seconds: float | None
    emitted_seconds: float
    truncated: bool = False


@dataclass(frozen=True)
class Step:
    detections: list[Detection]
    scores: np.ndarray  # [classes], for the newest snippet
    seconds: float  # the stream time at which that snippet is complete

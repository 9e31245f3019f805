"""What streams hand to the engine, and what they get back."""

from dataclasses import dataclass

import numpy as np

from ontal_models.oat.detections import Detection
from ontal_models.registry.manifest import Manifest
from ontal_models.video.snippets import Gap, Snippet

# Times that differ by less are one point of the stride grid.
SAME_SECONDS = 1e-4
# A gap of up to this many snippets leaves open actions open.
BRIDGED_SNIPPETS = 4


@dataclass(slots=True)
class Job:
    """One snippet to analyse, as pictures or as a finished feature."""

    content: Snippet | np.ndarray
    start_seconds: float
    end_seconds: float
    arrived_at: float  # on the monotonic clock, like every *_at
    queued_at: float


@dataclass(frozen=True, slots=True)
class Finish:
    """Closes open actions and frees the stream's slot."""

    end_seconds: float | None  # where the video really ends, if before the last snippet does


Work = Job | Gap | Finish


@dataclass(slots=True)
class Outcome:
    work: Work  # a job that failed comes back as a gap
    model: Manifest
    detections: list[Detection]
    backbone_seconds: float = 0.0
    head_seconds: float = 0.0
    scores: np.ndarray | None = None
    failed: bool = False  # the detector's state was lost
    checkpoint: bytes | None = None  # the track's state after this work, where one is due


@dataclass(frozen=True, slots=True)
class Handover:
    """The last word of a model version, when a stream moves to another."""

    model: Manifest
    detections: list[Detection]


Result = Outcome | Handover

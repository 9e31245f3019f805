"""Running the online rules over held-out proposals, to calibrate scores and to report figures."""

from collections.abc import Sequence

import numpy as np

from ontal_models.calibration import Calibration
from ontal_models.evaluation.metrics import match
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import Labels, Segment
from ontal_models.oat.decoding import MODES, Decoding
from ontal_models.oat.detections import Detection
from ontal_models.oat.head import Head
from ontal_models.oat.instances import Candidate
from ontal_models.oat.replay import gated_rows
from ontal_models.oat.tracker import Tracker
from ontal_models.training.examples import coverage
from ontal_models.training.held_out import HeldOut


def are_right(instances: Sequence[Candidate], segments: np.ndarray) -> list[bool]:
    """Whether `ontal eval` would count each as found."""
    truth = [Segment("", start, end, str(int(label))) for start, end, label in segments.tolist()]
    found = [Prediction("", e.start, e.end, str(e.label), e.score) for e in instances]
    right = {id(each.prediction) for each in match(Labels.collect(truth), found) if each.truth}
    return [id(each) in right for each in found]


def replay(
    head: Head, held_out: HeldOut, classes: Sequence[str], stride: float, early: bool = False
) -> list[Detection]:
    """Every instance that the detector would complete, whatever its score."""
    tracker = Tracker(classes, head.shape.window, head.decoding, stride, [0] * len(classes), early)
    rows = gated_rows(head, held_out.proposals)
    scores = head.decoding.snippet_calibration(held_out.snippet_scores.numpy())
    detections = []
    for step in range(held_out.length):
        detections += tracker.step(rows[step], scores[step]).detections
    detections += tracker.finish(list(rows[held_out.length :]), None)
    return [each for each in detections if each.kind == "completed"]


def calibrate(head: Head, held_out: Sequence[HeldOut], classes: Sequence[str]) -> None:
    """Make scores chances: of a snippet being in an action, and of an instance being right."""
    scores = np.concatenate([each.snippet_scores[: each.length] for each in held_out])
    inside = np.concatenate([coverage(e.segments, e.length, len(classes)) for e in held_out]) > 0.5
    _update(head, snippet_calibration=Calibration.fit(scores.ravel(), inside.ravel()))
    for mode in MODES:
        instance_scores, right = [], []
        for each in held_out:
            instances = [
                Candidate(classes.index(d.label), d.start_seconds, d.end_seconds or 0, d.score)
                for d in replay(head, each, classes, stride=1, early=mode == "early")
            ]
            instance_scores += [instance.score for instance in instances]
            right += are_right(instances, each.segments)
        fitted = {"calibration": Calibration.fit(instance_scores, right)}
        _update(head, **{mode: head.decoding.mode(mode).model_copy(update=fitted)})


def predictions_of(
    head: Head, held_out: Sequence[HeldOut], classes: Sequence[str], stride: float
) -> list[Prediction]:
    return [
        Prediction(
            each.example.name,
            d.start_seconds,
            d.end_seconds or 0,
            d.label,
            d.score,
            d.emitted_seconds,
        )
        for each in held_out
        if each.example
        for d in replay(head, each, classes, stride)
    ]


def _update(head: Head, **changes: object) -> None:
    head.decoding = Decoding.model_validate(dict(head.decoding) | changes)

"""Detection in archives, where the whole recording is at hand."""

from typing import cast

import numpy as np

from ontal_models.aapl.network import TeacherNetwork
from ontal_models.aapl.teacher import instances_of, score_recording
from ontal_models.oat.detections import Detection, StreamOptions
from ontal_models.oat.instances import Candidate, whole_video_nms
from ontal_models.oat.replay import gated_rows, observe_recording
from ontal_models.oat.tracker import Tracker, class_thresholds
from ontal_models.registry.model import Model


def detect_offline(
    model: Model, features: np.ndarray, duration_seconds: float, options: StreamOptions
) -> list[Detection]:
    """The teacher's instances. A model that has none gets whole-video NMS over its proposals."""
    manifest = model.manifest
    thresholds = class_thresholds(manifest.classes, manifest.threshold, options)
    if manifest.teacher:
        teachers = cast(list[TeacherNetwork], list(model.teachers))
        scores = score_recording(teachers, model.standardise, features).mean(0)
        instances = instances_of(manifest.teacher, scores)
    else:
        instances = best_proposals(model, features)
    stride = manifest.recipe.stride_seconds
    wanted = [
        each
        for each in sorted(instances, key=lambda each: each.start)
        if each.score >= thresholds[each.label] and each.start * stride < duration_seconds
    ]
    return [
        Detection(
            "completed",
            number,
            manifest.classes[each.label],
            each.score,
            each.start * stride,
            min(each.end * stride, duration_seconds),
            duration_seconds,
            truncated=each.end > len(features) - 0.5,
        )
        for number, each in enumerate(wanted)
    ]


def best_proposals(model: Model, features: np.ndarray) -> list[Candidate]:
    manifest = model.manifest
    proposals, snippet_scores = observe_recording(model.head, model.standardise, features)
    everything = [0.0] * len(manifest.classes)
    tracker = Tracker(manifest.classes, manifest.network.window, manifest.decoding, 1, everything)
    candidates = []
    for rows, scores in zip(gated_rows(model.head, proposals), snippet_scores, strict=True):
        tracker.step(rows, scores.numpy())
        candidates += tracker.state.picker.latest
    calibration, margin = manifest.decoding.completion.calibration, manifest.decoding.margin
    return [
        each.widened(margin)._replace(score=float(calibration(each.score)))
        for each in whole_video_nms(candidates)
    ]

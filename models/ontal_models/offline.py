"""Detection in archives, where the whole recording is at hand."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch

from ontal_models.aapl.network import TeacherNetwork
from ontal_models.aapl.teacher import instances_of, score_recording
from ontal_models.oat.detections import Detection, StreamOptions
from ontal_models.oat.instances import Candidate, whole_video_nms
from ontal_models.oat.replay import queues_of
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
    everything = [0.0] * len(manifest.classes)
    tracker = Tracker(manifest.classes, manifest.network.window, manifest.decoding, 1, everything)
    candidates = []
    for rows, scores in steps_of(model, features):
        tracker.step(rows, scores)
        candidates += tracker.state.picker.latest
    calibration, margin = manifest.decoding.completion.calibration, manifest.decoding.margin
    return [
        each.widened(margin)._replace(score=float(calibration(each.score)))
        for each in whole_video_nms(candidates)
    ]


@torch.no_grad()
def steps_of(model: Model, features: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step's gated rows and snippet scores. All at once, an hour can take a gigabyte."""
    head, length = model.head, model.head.decoding.history
    best = torch.zeros(length, len(model.manifest.classes))
    for queues in queues_of(head, model.standardise, features):
        proposals, snippet_scores = head.observe(queues)
        ranked = head.rank(proposals)
        best = torch.cat([best[1 - length :], ranked.scores[..., 0]])
        rows = head.gate(ranked, best.unfold(0, length, 1))
        yield from zip(rows.numpy(), snippet_scores.numpy(), strict=True)

"""Figures for one trained model, from the detector that the server runs."""

from copy import deepcopy
from statistics import fmean, median

import numpy as np
import torch

from benchmarks.accuracy.data_sets import Streams
from ontal_models.detector import Detector
from ontal_models.devices import Compute
from ontal_models.evaluation.metrics import DEFAULT_TIOUS, evaluate
from ontal_models.evaluation.predictions import Prediction
from ontal_models.evaluation.scorecard import Scorecard
from ontal_models.labels.records import Labels
from ontal_models.oat.decoding import ModeSettings
from ontal_models.oat.detections import Detection, StreamOptions
from ontal_models.offline import best_proposals, detect_offline
from ontal_models.registry.model import Model

EVERYTHING = StreamOptions(threshold=0)

Detections = dict[str, list[Detection]]


def detect(model: Model, streams: Streams, options: StreamOptions, compute: Compute) -> Detections:
    detector = Detector(model, compute)
    slots = {video: detector.open(options) for video in streams}
    found: Detections = {video: [] for video in streams}
    for index in range(max(len(features) for features, _ in streams.values())):
        live = [video for video, (features, _) in streams.items() if index < len(features)]
        batch = torch.from_numpy(np.stack([streams[video][0][index] for video in live]))
        for video, step in zip(live, detector.step([slots[v] for v in live], batch), strict=True):
            found[video] += step.detections
    return {
        video: found[video] + detector.close(slots[video], streams[video][1]) for video in found
    }


def completed(found: Detections) -> list[Prediction]:
    return [
        Prediction(video, d.start_seconds, d.end_seconds, d.label, d.score, d.emitted_seconds)
        for video, detections in found.items()
        for d in detections
        if d.kind == "completed"
    ]


def on_clips(model: Model, streams: Streams, truth: Labels, compute: Compute) -> dict[str, float]:
    manifest = model.manifest
    stride = manifest.recipe.stride_seconds

    def mean_ap(variant: Model, options: StreamOptions = EVERYTHING) -> float:
        return evaluate(truth, completed(detect(variant, streams, options, compute))).average_map

    ungated = deepcopy(model)
    decoding = manifest.decoding.model_copy(
        update={"completion": ModeSettings(gate_threshold=None)}
    )
    ungated.manifest = manifest.model_copy(update={"decoding": decoding})
    unscored = deepcopy(ungated)
    unscored.head.scorer = None
    whole_video = [
        Prediction(
            video, c.start * stride, min(c.end * stride, end), manifest.classes[c.label], c.score
        )
        for video, (features, end) in streams.items()
        for c in best_proposals(model, features)
        if c.start * stride < end
    ]

    predictions = completed(detect(model, streams, EVERYTHING, compute))
    card = Scorecard.of(truth, predictions, DEFAULT_TIOUS, manifest.threshold)
    kept = [each.score for each in card.kept]
    figures = {
        "map": card.evaluation.average_map,
        "map_early": mean_ap(model, StreamOptions(threshold=0, early=True)),
        "map_no_gate": mean_ap(ungated),
        "map_no_suppress_net": mean_ap(unscored),
        "map_whole_video_nms": evaluate(truth, whole_video).average_map,
        "false_alarms": card.counts.false_alarms,
        "false_alarm_seconds": card.false_alarm_seconds,
        "footage_seconds": card.footage_seconds,
        "precision": card.counts.precision,
        "recall": card.counts.recall,
        "mean_score": 100 * fmean(kept) if kept else None,
    }
    if manifest.teacher:
        offline = {video: detect_offline(model, *streams[video], EVERYTHING) for video in streams}
        figures["map_teacher"] = evaluate(truth, completed(offline)).average_map
    return figures


def on_stream(model: Model, streams: Streams, truth: Labels, compute: Compute) -> dict[str, float]:
    evaluation = evaluate(truth, completed(detect(model, streams, EVERYTHING, compute)))
    [events] = detect(model, streams, StreamOptions(), compute).values()
    started = {each.number: each for each in events if each.kind == "started"}
    by_span = {(e.label, e.start_seconds): e.number for e in events if e.kind == "completed"}
    [video] = streams
    # From the true start of each action that was found, to its `started` event.
    delays = [
        started[number].emitted_seconds - match.truth.start_seconds
        for match in evaluate(truth, completed({video: events})).matches
        if match.truth
        and (number := by_span[match.prediction.label, match.prediction.start_seconds]) in started
    ]
    cancelled = sum(each.kind == "cancelled" for each in events)
    return {
        "map_joined": evaluation.average_map,
        "delay_strides": evaluation.mean_delay_seconds / model.manifest.recipe.stride_seconds,
        "start_delay_seconds": median(delays) if delays else None,
        "started_within_1s": 100 * fmean(delay <= 1 for delay in delays) if delays else None,
        "cancelled": 100 * cancelled / max(1, len(started)),
    }

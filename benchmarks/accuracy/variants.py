"""What the ablation changes, one thing at a time: settings by their path, or the sampler."""

from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from benchmarks.accuracy.data_sets import DataSet, Streams
from ontal_models.labels.records import Labels
from ontal_models.labels.samplers import clustered_times, random_times
from ontal_models.labels.simulation import points_from_segments
from ontal_models.training.settings import TrainingSettings

SAMPLERS = ("random sampler", "clustering sampler")
OWN_FEATURES = "features from the videos, with motion"
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    OWN_FEATURES: {},
    **{sampler: {} for sampler in SAMPLERS},
    "no video loss": {"teacher.video_weight": 0},
    "plain BCE as the video loss": {"teacher.plain_video_loss": True},
    "no contrastive loss": {"teacher.contrast_weight": 0},
    "no pseudo-labels": {"teacher.foreground_above": 1, "teacher.background_below": 0},
    "teacher sees three snippets": {"teacher.dilations": ()},
    "boundaries halfway between points": {"teacher.trust": 0},
    "no soft labels": {"student.distil": False},
    "no boundary refinement": {
        "student.decoding.refine_boundaries": False,
        "student.decoding.margin": 0,
    },
    "no feature dropout": {"augmentation.feature_dropout": False},
    "no scene shift": {"augmentation.scene_shift": 0},
    "no change of speed": {"augmentation.stretch": 0},
    "no joined recordings": {"augmentation.join": False},
}


def settings_of(variant: str, seed: int) -> TrainingSettings:
    settings = TrainingSettings(seed=seed)
    for path, value in VARIANTS[variant].items():
        settings = _changed(settings, path.split("."), value)
    return settings


def _changed(settings: Any, path: list[str], value: Any) -> Any:
    name, *rest = path
    change = {name: _changed(getattr(settings, name), rest, value) if rest else value}
    return (
        replace(settings, **change)
        if is_dataclass(settings)
        else settings.model_copy(update=change)
    )


def sampled_points(
    sampler: str, data_set: DataSet, streams: Streams, truth: Labels, seed: int
) -> Labels:
    rng = np.random.default_rng(seed)
    interval = data_set.interval_seconds
    times = {
        video: random_times(duration, interval, rng)
        if sampler == "random sampler"
        else clustered_times(features, data_set.stride_seconds, interval, seed)
        for video, (features, duration) in streams.items()
    }
    return points_from_segments(truth, times)

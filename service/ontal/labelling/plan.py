"""Which frames to ask about. The same choice gives the same frames, so that labelling resumes."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveFloat

from ontal_models.errors import InputError
from ontal_models.labels.samplers import clustered_times, random_times, regular_times

MAX_FRAMES = 1_000_000

# The features of these videos, and the seconds between their rows.
FeatureSource = Callable[[Sequence[str]], tuple[Iterable[np.ndarray], float]]


class Sampling(BaseModel):
    sampler: Literal["regular", "random", "clustering"] = "regular"
    seed: int = 0
    interval_seconds: PositiveFloat = 1.0
    # With a budget each video has an interval of its own, or None if no frame fell to it.
    # They are kept, so that adding a video does not move the frames of the others.
    budget: int | None = None
    shares: dict[str, PositiveFloat | None] = {}

    def with_interval(self, seconds: float) -> "Sampling":
        return Sampling(sampler=self.sampler, seed=self.seed, interval_seconds=seconds)

    def with_budget(self, budget: int, durations: Mapping[str, float]) -> "Sampling":
        """That many frames in all, shared among the videos by their lengths."""
        if budget == self.budget:
            return self
        interval = sum(durations.values()) / budget
        edges = [round(seconds / interval) for seconds in accumulate(durations.values(), initial=0)]
        shares = {
            video: seconds / (after - before) if after > before else None
            for (video, seconds), (before, after) in zip(
                durations.items(), pairwise(edges), strict=True
            )
        }
        return self.with_interval(interval).model_copy(update={"budget": budget, "shares": shares})


def choose_frames(
    sampling: Sampling, durations: Mapping[str, float], features: FeatureSource
) -> dict[str, list[float]]:
    """Rising times for each video."""
    intervals = {
        video: interval
        for video in durations
        if (interval := sampling.shares.get(video, sampling.interval_seconds))
    }
    if sum(durations[video] / intervals[video] for video in intervals) > MAX_FRAMES + 0.5:
        raise InputError(
            f"That is more than {MAX_FRAMES:,} frames; give a longer --interval or a --budget."
        )
    if sampling.sampler == "clustering":
        rows, stride = features(list(intervals))
        chosen = [
            clustered_times(each, stride, interval, sampling.seed)
            for each, interval in zip(rows, intervals.values(), strict=True)
        ]
    elif sampling.sampler == "random":
        chosen = [
            random_times(durations[video], interval, _generator(sampling.seed, video))
            for video, interval in intervals.items()
        ]
    else:
        chosen = [regular_times(durations[video], each) for video, each in intervals.items()]
    # As a label file holds them.
    return {
        video: sorted({round(seconds, 3) for seconds in times})
        for video, times in zip(intervals, chosen, strict=True)
    }


def _generator(seed: int, video: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(video.encode())])

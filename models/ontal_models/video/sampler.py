"""Choosing frames by time, and grouping them into snippets.

Sample `n` is the last frame before `n` times the sampling interval, so the source's frame rate
does not matter. Snippet `i` ends with sample `(i + 1) * frames_per_stride`.
"""

import math
from collections.abc import Callable
from functools import cache

from ontal_models.recipe import FeatureRecipe
from ontal_models.video.limits import MAX_FRAME_SECONDS
from ontal_models.video.snippets import Gap, Picture, Snippet

# Matroska and FLV round times to milliseconds, which must not change the frame that is chosen.
TOLERANCE_SECONDS = 0.001
NO_FRAMES = "no frames"


class Sampler:
    """Its methods take seconds since the start of snippet `first_index`."""

    def __init__(self, recipe: FeatureRecipe, first_index: int = 0) -> None:
        self._stride = recipe.stride_seconds
        self._per_stride = recipe.frames_per_stride
        self._clip_frames = recipe.clip_frames
        self._interval = self._stride / self._per_stride
        self._first_index = first_index
        self._index = 0  # of the snippet being filled
        self._next_sample = self._first_sample()
        self._pictures: list[Picture] = []
        self._on_show: Callable[[], Picture] | None = None
        self._shown_at = 0.0
        self._source_offset = 0.0
        self._gap_reason: str | None = None

    @property
    def covered_seconds(self) -> float:
        """The stream time at which the last snippet or gap ended."""
        return (self._first_index + self._index) * self._stride

    def show(
        self, render: Callable[[], Picture], seconds: float, duration: float, source_seconds: float
    ) -> list[Snippet | Gap]:
        """Take the next frame, which is rendered only if it is sampled.

        A known `duration` lets a snippet out without waiting for the frame after it.
        """
        results: list[Snippet | Gap] = []
        if self._on_show and seconds - self._shown_at > MAX_FRAME_SECONDS:
            results += self._sample_through(self._index_at(self._shown_at))
            self.interrupt(NO_FRAMES)
        if self._on_show:
            results += self._sample_until(seconds + TOLERANCE_SECONDS)
        else:
            results += self._skip_to(self._index_at(seconds))
        self._on_show, self._shown_at = cache(render), seconds
        self._source_offset = source_seconds - seconds
        return results + self._sample_until(seconds + duration + TOLERANCE_SECONDS)

    def interrupt(self, reason: str) -> None:
        """Frames are being lost. The gap is reported once its end is known."""
        self._gap_reason = self._gap_reason or reason
        self._on_show = None

    def finish(self, seconds: float) -> list[Snippet | Gap]:
        """End at `seconds`, completing the last snippet with the last frame."""
        count = math.ceil((seconds - 2 * TOLERANCE_SECONDS) / self._stride)
        if self._on_show is None:
            return self._skip_to(count)
        return self._sample_through(count - 1)

    def _index_at(self, seconds: float) -> int:
        return math.floor((seconds + TOLERANCE_SECONDS) / self._stride)

    def _skip_to(self, index: int) -> list[Snippet | Gap]:
        reason, self._gap_reason = self._gap_reason or NO_FRAMES, None
        if index <= self._index:  # no snippet was lost
            return []
        start = self.covered_seconds
        self._index = index
        # A whole clip, whose samples from before this frame all repeat it.
        self._pictures = []
        self._next_sample = self._first_sample()
        return [Gap(start, self.covered_seconds, reason)]

    def _first_sample(self) -> int:
        return self._last_sample() - self._clip_frames + 1

    def _last_sample(self) -> int:
        return (self._index + 1) * self._per_stride

    def _sample_through(self, index: int) -> list[Snippet | Gap]:
        return self._sample_until((index + 1) * self._stride + self._interval / 2)

    def _sample_until(self, seconds: float) -> list[Snippet | Gap]:
        assert self._on_show
        snippets: list[Snippet | Gap] = []
        while self._next_sample * self._interval < seconds:
            self._pictures.append(self._on_show())
            self._next_sample += 1
            if self._next_sample > self._last_sample():
                snippets.append(self._complete_snippet())
        return snippets

    def _complete_snippet(self) -> Snippet:
        index = self._first_index + self._index
        self._index += 1
        source_seconds = self._index * self._stride + self._source_offset
        pictures, self._pictures = tuple(self._pictures), []
        # With a stride longer than a clip, the samples between clips are not needed.
        self._next_sample = max(self._next_sample, self._first_sample())
        return Snippet(index, self.covered_seconds, pictures, source_seconds)

"""Which of one stream's proposals become instances, and when (steps 4 and 5 of Algorithm 1).

Times here are in snippets from the start of the stream.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ontal_models.oat.proposals import NMS_IOU

INSIDE = 0.7


class Candidate(NamedTuple):
    label: int
    start: float
    end: float
    score: float
    gate: float = 1.0

    def overlaps(self, other: "Candidate") -> bool:
        shared = min(self.end, other.end) - max(self.start, other.start)
        span = max(self.end, other.end) - min(self.start, other.start)
        return self.label == other.label and shared > NMS_IOU * span

    def widened(self, margin: float) -> "Candidate":
        return self._replace(start=max(0, self.start - margin), end=self.end + margin)

    def repeats(self, earlier: "Candidate") -> bool:
        """Within one class. The tail of a long action overlaps little of it, but lies inside."""
        shared = min(self.end, earlier.end) - max(self.start, earlier.start)
        return shared > INSIDE * (self.end - self.start) or self.overlaps(earlier)


def candidates_of(rows: np.ndarray, now: int, early: bool) -> list[Candidate]:
    """The live proposals among one step's rows from `Head.gate`, best first within a class."""
    labels, anchors = rows[..., 2].nonzero()
    if not len(labels):
        return []
    return [
        Candidate(label, now + start, now + end, score, gates[early])
        for label, (start, end, score, *gates) in zip(
            labels.tolist(), rows[labels, anchors].tolist(), strict=True
        )
    ]


def whole_video_nms(candidates: Iterable[Candidate]) -> list[Candidate]:
    """What online suppression imitates, with every proposal of a recording at hand."""
    kept: list[Candidate] = []
    covering: dict[tuple[int, int], list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: -each.score):
        blocks = range(int(candidate.start // 32), int(candidate.end // 32) + 1)
        near = [covering.setdefault((candidate.label, block), []) for block in blocks]
        if not any(candidate.overlaps(other) for others in near for other in others):
            kept.append(candidate)
            for others in near:
                others.append(candidate)
    return kept


@dataclass
class PickerState:
    held: list[Candidate] = field(default_factory=list)
    recent: list[Candidate] = field(default_factory=list)  # already emitted
    latest: list[Candidate] = field(default_factory=list)  # the last step's, for a flush


class InstancePicker:
    """Early, this is the paper's rule: a gated proposal is out at once, unless one like it was.

    Otherwise a proposal counts only once its predicted end has passed. The best so far of each
    action is held, and goes out when SuppressNet expects no better one, or no more come.
    """

    def __init__(self, gate_threshold: float, early: bool, memory: int, state: PickerState) -> None:
        self._gate_threshold = gate_threshold
        self._early = early
        self._memory = memory
        self._state = state

    def step(self, candidates: list[Candidate], now: int) -> list[Candidate]:
        self._state.recent = [each for each in self._state.recent if each.end > now - self._memory]
        self._state.latest = candidates
        if not (candidates or self._state.held):
            return []
        if self._early:
            return self._emit(each for each in candidates if each.gate > self._gate_threshold)
        ended = [each for each in candidates if each.end <= now and self._is_new(each)]
        self._state.held = whole_video_nms(self._state.held + ended) if ended else self._state.held
        due = [
            held
            for held in self._state.held
            if any(each.gate > self._gate_threshold and each.overlaps(held) for each in ended)
            or not any(each.overlaps(held) for each in candidates)
        ]
        self._state.held = [held for held in self._state.held if held not in due]
        return self._emit(sorted(due, key=lambda each: each.start))

    def flush(self) -> list[Candidate]:
        remaining = whole_video_nms(self._state.held + self._state.latest)
        self._state.held, self._state.latest = [], []
        return self._emit(remaining)

    def _is_new(self, candidate: Candidate) -> bool:
        label, recent = candidate.label, self._state.recent
        return not any(candidate.repeats(each) for each in recent if each.label == label)

    def _emit(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        emitted = []
        for candidate in candidates:
            if self._is_new(candidate):
                self._state.recent.append(candidate)
                emitted.append(candidate)
        return emitted

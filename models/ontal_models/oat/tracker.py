"""One stream's actions over time: when each starts, and whether it completes or is cancelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from ontal_models.errors import InputError
from ontal_models.oat.detections import Detection, Step, StreamOptions
from ontal_models.oat.head import Decoding
from ontal_models.oat.instances import Candidate, InstancePicker, candidates_of

# A class is active from a snippet score of ACTIVE until PATIENCE snippets in a row under QUIET.
ACTIVE = 0.5
QUIET = 0.2
PATIENCE = 6
# Proposals stop at the window's edge, and scatter around it.
REACHES_EDGE = 0.75


@dataclass
class Activity:
    """A stretch in which one class's snippet scores are high. It outlasts any window."""

    start: float
    last_heard: int
    announced: Detection | None = None


class Tracker:
    """Plain Python, in snippets since `start_seconds`. Its state is bounded."""

    def __init__(
        self,
        classes: Sequence[str],
        window: int,
        decoding: Decoding,
        stride_seconds: float,
        thresholds: Sequence[float],
        early: bool = False,
        start_seconds: float = 0.0,
    ) -> None:
        self._classes = classes
        self._window = window
        self._snippet_calibration = decoding.snippet_calibration
        self._mode = decoding.early if early else decoding.completion
        self._stride = stride_seconds
        self._thresholds = thresholds
        self._early = early
        self._start_seconds = start_seconds
        self._picker = InstancePicker(self._mode.gate_threshold or -1, early, memory=4 * window)
        self._activities: dict[int, Activity] = {}
        self._finished_until = [0.0] * len(classes)
        self._numbers = count()
        self._now = 0

    @property
    def idle(self) -> bool:
        return not self._activities and not any(map(self._passes, self._picker.waiting))

    def step(self, rows: np.ndarray, snippet_scores: np.ndarray) -> Step:
        self._now += 1
        seconds = self._seconds(self._now)
        scores = self._snippet_calibration(snippet_scores)
        instances = self._picker.step(self.place(rows, self._now), self._now)
        detections = self._complete(instances, seconds)
        return Step(detections + self._follow(scores.tolist(), seconds), scores, seconds)

    def finish(
        self, blank_steps: Sequence[np.ndarray], end_seconds: float | None
    ) -> list[Detection]:
        """Flush, given the rows for the blank snippets that follow the last real one."""
        seconds = self._seconds(self._now) if end_seconds is None else end_seconds
        instances = []
        for now, rows in enumerate(blank_steps, self._now + 1):
            instances += self._picker.step(self.place(rows, now), now)
        detections = self._complete(instances + self._picker.flush(), seconds, at_end=True)
        for label in list(self._activities):
            detections += self._abandon(label, seconds)
        return detections

    def place(self, rows: np.ndarray, now: int) -> list[Candidate]:
        """A step's proposals on the stream's time line."""
        placed = []
        for candidate in candidates_of(rows, now, self._early):
            start = max(candidate.start, 0)
            activity = self._activities.get(candidate.label)
            began_unseen = activity and activity.start < min(now - self._window, candidate.end)
            if activity and began_unseen and start < now - REACHES_EDGE * self._window:
                start = activity.start
            if candidate.end - start >= 0.5:
                placed.append(candidate._replace(start=start))
        return placed

    def _seconds(self, snippets: float) -> float:
        return self._start_seconds + snippets * self._stride

    def _score(self, instance: Candidate) -> float:
        return float(self._mode.calibration(instance.score))

    def _passes(self, instance: Candidate) -> bool:
        return self._score(instance) >= self._thresholds[instance.label]

    def _complete(
        self, instances: list[Candidate], seconds: float, at_end: bool = False
    ) -> list[Detection]:
        detections = []
        for instance in instances:
            label, score = instance.label, self._score(instance)
            start, end = self._seconds(instance.start), self._seconds(instance.end)
            if at_end:
                end = min(end, seconds)
            if end <= start:
                continue
            announced = self._close_activity(instance, score)
            if score >= self._thresholds[label]:
                number = announced.number if announced else next(self._numbers)
                truncated = at_end and end > seconds - self._stride
                name = self._classes[label]
                detections.append(
                    Detection("completed", number, name, score, start, end, seconds, truncated)
                )
            elif announced:
                detections.append(_cancelled(announced, seconds))
        return detections

    def _close_activity(self, instance: Candidate, score: float) -> Detection | None:
        """End the activity that this instance accounts for. Returns its `started`, if any."""
        activity = self._activities.get(instance.label)
        if activity is None or instance.end <= activity.start:
            return None
        # A doubtful fragment must not end an action that is still going on.
        if score < ACTIVE and (
            activity.last_heard >= self._now - 1 or instance.start >= activity.last_heard
        ):
            return None
        del self._activities[instance.label]
        self._finished_until[instance.label] = max(instance.end, self._now)
        return activity.announced

    def _follow(self, scores: list[float], seconds: float) -> list[Detection]:
        detections = []
        for label, score in enumerate(scores):
            activity = self._activities.get(label)
            if activity is None:
                # Scores fall a little after an action has ended.
                if score < ACTIVE or self._now <= self._finished_until[label] + (self._now > 1):
                    continue
                activity = self._activities[label] = Activity(self._now - 1, self._now)
            if score >= QUIET:
                activity.last_heard = self._now
            elif self._now - activity.last_heard >= PATIENCE:
                detections += self._abandon(label, seconds)
            if not activity.announced and score >= max(ACTIVE, self._thresholds[label]):
                name, start = self._classes[label], self._seconds(activity.start)
                number = next(self._numbers)
                activity.announced = Detection("started", number, name, score, start, None, seconds)
                detections.append(activity.announced)
        return detections

    def _abandon(self, label: int, seconds: float) -> list[Detection]:
        announced = self._activities.pop(label).announced
        return [_cancelled(announced, seconds)] if announced else []


def _cancelled(started: Detection, seconds: float) -> Detection:
    number, label, score = started.number, started.label, started.score
    return Detection("cancelled", number, label, score, started.start_seconds, None, seconds)


def class_thresholds(classes: Sequence[str], default: float, options: StreamOptions) -> list[float]:
    """The score that each class must reach; infinite for those that were not asked for."""
    if unknown := sorted({*options.class_thresholds, *(options.classes or ())} - {*classes}):
        raise InputError(f"The model has no class {unknown[0]!r}, only {', '.join(classes)}.")
    general = default if options.threshold is None else options.threshold
    return [
        options.class_thresholds.get(name, general)
        if options.classes is None or name in options.classes
        else float("inf")
        for name in classes
    ]

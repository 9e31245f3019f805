"""One stream's actions over time: when each starts, and whether it completes or is cancelled."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ontal_models.errors import InputError
from ontal_models.oat.decoding import Decoding
from ontal_models.oat.detections import Detection, Step, StreamOptions
from ontal_models.oat.instances import Candidate, InstancePicker, PickerState, candidates_of

# A class is active from a snippet score of ACTIVE until PATIENCE snippets in a row under QUIET.
ACTIVE = 0.5
QUIET = 0.2
PATIENCE = 6


@dataclass
class Activity:
    """A stretch in which one class's snippet scores are high. It outlasts any window."""

    start: float
    last_heard: int
    unbroken_since: float  # a single quiet snippet moves this up
    announced: Detection | None = None


@dataclass
class TrackerState:
    """All that a tracker remembers, which is bounded. Times are snippets since `start_seconds`."""

    start_seconds: float = 0.0
    now: int = 0
    actions: int = 0
    activities: dict[int, Activity] = field(default_factory=dict)
    # For each class, the first step at which it may become active again.
    resting_until: dict[int, int] = field(default_factory=dict)
    picker: PickerState = field(default_factory=PickerState)


class Tracker:
    def __init__(
        self,
        classes: Sequence[str],
        window: int,
        decoding: Decoding,
        stride_seconds: float,
        thresholds: Sequence[float],
        early: bool = False,
        state: TrackerState | None = None,
    ) -> None:
        self._classes = classes
        self._window = window
        self._margin = decoding.margin
        self._mode = decoding.early if early else decoding.completion
        self._stride = stride_seconds
        self._thresholds = thresholds
        self._early = early
        self.state = state or TrackerState()
        gate_threshold = self._mode.gate_threshold or -1
        self._picker = InstancePicker(gate_threshold, early, 4 * window, self.state.picker)

    @property
    def idle(self) -> bool:
        return not self.state.activities and not any(map(self._passes, self.state.picker.held))

    def step(self, rows: np.ndarray, snippet_scores: np.ndarray) -> Step:
        """Take one step's rows from `Head.gate`, and its calibrated snippet scores."""
        self.state.now += 1
        seconds = self._seconds(self.state.now)
        scores = snippet_scores.tolist()
        for label, activity in self.state.activities.items():
            if scores[label] >= QUIET:
                if activity.last_heard < self.state.now - 1:
                    activity.unbroken_since = self.state.now - 1
                activity.last_heard = self.state.now
        instances = self._picker.step(self._place(rows, self.state.now), self.state.now)
        detections = self._complete(instances, seconds)
        return Step(detections + self._follow(scores, seconds), snippet_scores, seconds)

    def finish(
        self, blank_steps: Sequence[np.ndarray], end_seconds: float | None
    ) -> list[Detection]:
        """Flush, given the rows for the blank snippets that follow the last real one."""
        seconds = self._seconds(self.state.now) if end_seconds is None else end_seconds
        instances = []
        for now, rows in enumerate(blank_steps, self.state.now + 1):
            instances += self._picker.step(self._place(rows, now), now)
        detections = self._complete(instances + self._picker.flush(), seconds, at_end=True)
        for label in list(self.state.activities):
            detections += self._abandon(label, seconds)
        return detections

    def _place(self, rows: np.ndarray, now: int) -> list[Candidate]:
        """A step's proposals on the stream's time line.

        The network cannot see where an action older than its window began, and guesses that it
        must be over by now. Such an action takes its start from its activity, and goes on for as
        long as its snippet scores do.
        """
        placed = []
        for candidate in candidates_of(rows, now, self._early):
            start, end = max(candidate.start, 0), candidate.end
            activity = self.state.activities.get(candidate.label)
            if activity and activity.unbroken_since < min(activity.last_heard - self._window, end):
                start = min(start, activity.unbroken_since)
                if activity.last_heard == now:
                    end = max(end, now + 0.5)
            if end - start >= 0.5:
                placed.append(Candidate(candidate.label, start, end, *candidate[3:]))
        return placed

    def _next_number(self) -> int:
        self.state.actions += 1
        return self.state.actions - 1

    def _seconds(self, snippets: float) -> float:
        return self.state.start_seconds + snippets * self._stride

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
            start, end = map(self._seconds, instance.widened(self._margin)[1:3])
            if at_end or not self._early:
                end = min(end, seconds)
            if end <= start:
                continue
            announced = self._close_activity(instance, score)
            if score >= self._thresholds[label]:
                number = announced.number if announced else self._next_number()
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
        activity = self.state.activities.get(instance.label)
        if activity is None or instance.end <= activity.start:
            return None
        # A doubtful fragment must not end an action that is still going on.
        if score < ACTIVE and (
            activity.last_heard >= self.state.now - 1 or instance.start >= activity.last_heard
        ):
            return None
        del self.state.activities[instance.label]
        # Scores fall a little after an action has ended.
        self.state.resting_until[instance.label] = int(max(instance.end, self.state.now)) + 2
        return activity.announced

    def _follow(self, scores: list[float], seconds: float) -> list[Detection]:
        detections: list[Detection] = []
        if not self.state.activities and max(scores) < ACTIVE:
            return detections
        for label, score in enumerate(scores):
            activity = self.state.activities.get(label)
            if activity is None:
                if score < ACTIVE or self.state.now < self.state.resting_until.get(label, 0):
                    continue
                activity = self.state.activities[label] = Activity(
                    self.state.now - 1, self.state.now, self.state.now - 1
                )
            if self.state.now - activity.last_heard >= PATIENCE:
                detections += self._abandon(label, seconds)
            if not activity.announced and score >= max(ACTIVE, self._thresholds[label]):
                name, start = self._classes[label], self._seconds(activity.start)
                number = self._next_number()
                activity.announced = Detection("started", number, name, score, start, None, seconds)
                detections.append(activity.announced)
        return detections

    def _abandon(self, label: int, seconds: float) -> list[Detection]:
        announced = self.state.activities.pop(label).announced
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

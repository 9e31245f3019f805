"""Truth above predictions for the videos with the most mistakes. Positions are in percent."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass

from ontal_models.evaluation.outcomes import Counts, Outcome
from ontal_models.evaluation.predictions import Prediction
from ontal_models.evaluation.report.histograms import round_ticks
from ontal_models.evaluation.scorecard import Scorecard

_VIDEOS = 8
_CLASSES = 12
_LONGEST_VIEW_SECONDS = 420.0
_MARKS_IN_A_LANE = 400


@dataclass(frozen=True)
class Mark:
    left: float
    width: float
    start_seconds: float
    end_seconds: float
    kind: str
    score: float | None = None


@dataclass(frozen=True)
class Lane:
    label: str
    truth: list[Mark]
    predicted: list[Mark]


@dataclass(frozen=True)
class Timeline:
    video_id: str
    counts: Counts
    lanes: list[Lane]
    ignored: list[Mark]
    ticks: list[tuple[float, float]]  # position, seconds
    is_partial: bool


@dataclass(frozen=True)
class _View:
    start_seconds: float
    end_seconds: float

    def position(self, seconds: float) -> float:
        share = (seconds - self.start_seconds) / (self.end_seconds - self.start_seconds)
        return 100 * min(1.0, max(0.0, share))

    def shows(self, start: float, end: float) -> bool:
        return end >= self.start_seconds and start <= self.end_seconds

    def mark(self, start: float, end: float, kind: str, score: float | None = None) -> Mark:
        left = self.position(start)
        return Mark(left, self.position(end) - left, start, end, kind, score)


def worst_timelines(card: Scorecard) -> list[Timeline]:
    mistakes = Counter(outcome.video_id for outcome in card.outcomes if outcome.kind != "found")
    return [_timeline(card, video_id) for video_id, _ in mistakes.most_common(_VIDEOS)]


def _timeline(card: Scorecard, video_id: str) -> Timeline:
    outcomes = [outcome for outcome in card.outcomes if outcome.video_id == video_id]
    predictions = [prediction for prediction in card.kept if prediction.video_id == video_id]
    ends = [each.end_seconds for each in outcomes] + [each.end_seconds for each in predictions]
    duration = max(1.0, card.truth.videos[video_id].duration_seconds or 0, *ends)
    view = _view(outcomes, duration)
    shown = [each for each in outcomes if view.shows(each.start_seconds, each.end_seconds)]
    mistakes: Counter[str] = Counter()
    for outcome in shown:
        mistakes[outcome.label] += outcome.kind != "found"
    labels = sorted(label for label, _ in mistakes.most_common(_CLASSES))
    lanes = _lanes(labels, shown, predictions, view, at_points=bool(card.truth.points))
    is_full = any(_MARKS_IN_A_LANE in (len(lane.truth), len(lane.predicted)) for lane in lanes)
    return Timeline(
        video_id,
        Counts.of(outcomes),
        lanes,
        [
            view.mark(span.start_seconds, span.end_seconds, "ignored")
            for span in card.truth.ignored
            if span.video_id == video_id and view.shows(span.start_seconds, span.end_seconds)
        ],
        [
            (view.position(tick), tick)
            for tick in round_ticks(view.start_seconds, view.end_seconds)
            if view.shows(tick, tick)
        ],
        is_partial=duration > _LONGEST_VIEW_SECONDS or len(mistakes) > _CLASSES or is_full,
    )


def _view(outcomes: list[Outcome], duration: float) -> _View:
    """The whole video, or the stretch of a long one in which the most mistakes start."""
    starts = sorted(outcome.start_seconds for outcome in outcomes if outcome.kind != "found")
    length = min(duration, _LONGEST_VIEW_SECONDS)
    first = max(range(len(starts)), key=lambda n: bisect_right(starts, starts[n] + length) - n)
    start = max(0.0, min(starts[first], duration - length))
    return _View(start, start + length)


def _lanes(
    labels: list[str],
    outcomes: list[Outcome],
    predictions: list[Prediction],
    view: _View,
    at_points: bool,
) -> list[Lane]:
    truth, predicted = defaultdict(list), defaultdict(list)
    alarms: Counter[tuple[str, float, float]] = Counter()
    for outcome in outcomes:
        span = outcome.start_seconds, outcome.end_seconds
        if outcome.kind == "false_alarm" and not at_points:
            alarms[outcome.label, *span] += 1
        else:
            truth[outcome.label].append(view.mark(*span, outcome.kind))
    # Of two predictions with the same span, the one with the lower score is the false alarm.
    for each in sorted(predictions, key=lambda prediction: prediction.score):
        span = each.start_seconds, each.end_seconds
        if view.shows(*span):
            alarms[each.label, *span] -= 1
            kind = "false_alarm" if alarms[each.label, *span] >= 0 else "predicted"
            predicted[each.label].append(view.mark(*span, kind, each.score))
    return [
        Lane(label, truth[label][:_MARKS_IN_A_LANE], predicted[label][-_MARKS_IN_A_LANE:])
        for label in labels
    ]

"""Scoring predictions where the truth is known only at points. Not comparable with mAP."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from ontal_models.evaluation.metrics import average_precision
from ontal_models.evaluation.outcomes import Outcome
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import BACKGROUND, Labels, Point


@dataclass(frozen=True)
class PointEvaluation:
    """`scores` has, for each labelled frame and class, the best prediction that covers it."""

    actions: list[Point]
    scores: dict[Point, float]

    @property
    def ap_by_class(self) -> dict[str, float]:
        """In percent. A point that no prediction covers is never found."""
        true = set(self.actions)
        scores, hits = defaultdict(list), defaultdict(list)
        for point, score in self.scores.items():
            scores[point.label].append(score)
            hits[point.label].append(point in true)
        return {
            label: 100 * average_precision(scores[label], hits[label], positives)
            for label, positives in sorted(Counter(point.label for point in true).items())
        }

    @property
    def mean_ap(self) -> float:
        return fmean(self.ap_by_class.values())

    def outcomes(self, threshold: float) -> list[Outcome]:
        true = set(self.actions)
        kept = {point: None for point, score in self.scores.items() if score >= threshold}
        return [
            Outcome(
                point.video_id,
                point.seconds,
                point.seconds,
                point.label,
                "false_alarm" if point not in true else "found" if point in kept else "missed",
            )
            for point in dict.fromkeys(self.actions) | kept
        ]


def evaluate_points(truth: Labels, predictions: Iterable[Prediction]) -> PointEvaluation:
    frames = defaultdict(list)
    for video_id, seconds in sorted({(point.video_id, point.seconds) for point in truth.points}):
        frames[video_id].append(seconds)
    scores: dict[Point, float] = {}
    for each in sorted(predictions, key=lambda prediction: -prediction.score):
        times = frames[each.video_id]
        first, last = bisect_left(times, each.start_seconds), bisect_left(times, each.end_seconds)
        for seconds in times[first:last]:
            scores.setdefault(Point(each.video_id, seconds, each.label), each.score)
    return PointEvaluation([point for point in truth.points if point.label != BACKGROUND], scores)

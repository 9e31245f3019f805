"""Everything that one evaluation found, for the terminal, JSON and the report alike."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ontal_models.evaluation.metrics import MATCH_TIOU, Evaluation, evaluate
from ontal_models.evaluation.outcomes import Counts, Outcome, segment_outcomes
from ontal_models.evaluation.point_metrics import PointEvaluation, evaluate_points
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import Labels


@dataclass(frozen=True)
class Scorecard:
    """Average precision ranks every prediction. `kept` and `outcomes` obey the threshold."""

    truth: Labels
    evaluation: Evaluation | PointEvaluation
    threshold: float | None
    kept: list[Prediction]
    outcomes: list[Outcome]

    @classmethod
    def of(
        cls,
        truth: Labels,
        predictions: list[Prediction],
        tious: Sequence[float],
        threshold: float | None,
    ) -> "Scorecard":
        lowest = -math.inf if threshold is None else threshold
        kept = [prediction for prediction in predictions if prediction.score >= lowest]
        if truth.points:
            at_points = evaluate_points(truth, predictions)
            return cls(truth, at_points, threshold, kept, at_points.outcomes(lowest))
        evaluation = evaluate(truth, predictions, tious)
        outcomes = segment_outcomes(truth, evaluation.matches, lowest)
        return cls(truth, evaluation, threshold, kept, outcomes)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.outcomes)

    @cached_property
    def counts_by_class(self) -> dict[str, Counts]:
        grouped = defaultdict(list)
        for outcome in self.outcomes:
            grouped[outcome.label].append(outcome)
        return {label: Counts.of(grouped[label]) for label in sorted(grouped)}

    @cached_property
    def footage_seconds(self) -> float | None:
        """Unknown unless the truth states the length of every video."""
        durations = self.truth.durations
        return sum(durations.values()) if len(durations) == len(self.truth.videos) else None

    @property
    def false_alarms_per_hour(self) -> float | None:
        seconds = self.footage_seconds
        return 3600 * self.counts.false_alarms / seconds if seconds else None

    @property
    def false_alarm_seconds(self) -> float:
        alarms = (outcome for outcome in self.outcomes if outcome.kind == "false_alarm")
        return math.fsum(alarm.end_seconds - alarm.start_seconds for alarm in alarms)

    def figures(self) -> dict[str, Any]:
        """Figures from points have names of their own, so that nobody takes them for mAP."""
        counts = {
            "precision": self.counts.precision,
            "recall": self.counts.recall,
            **asdict(self.counts),
        }
        shared = {"videos": len(self.truth.videos), "threshold": self.threshold}
        if isinstance(self.evaluation, PointEvaluation):
            return {
                "mean_point_ap": self.evaluation.mean_ap,
                "point_ap_by_class": self.evaluation.ap_by_class,
                **shared,
                **{f"point_{name}": value for name, value in counts.items()},
            }
        return {
            "average_map": self.evaluation.average_map,
            "map_by_tiou": self.evaluation.map_by_tiou,
            "ap_by_class": self.evaluation.ap_by_class,
            "match_tiou": MATCH_TIOU,
            "mean_delay_seconds": self.evaluation.mean_delay_seconds,
            **shared,
            **counts,
            "false_alarm_seconds": self.false_alarm_seconds,
            "footage_seconds": self.footage_seconds,
            "false_alarms_per_hour": self.false_alarms_per_hour,
        }

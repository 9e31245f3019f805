"""What someone who keeps only the predictions at or above one score would get."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ontal_models.evaluation.metrics import Match
from ontal_models.labels.records import Labels

Kind = Literal["found", "missed", "false_alarm"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """A true instance or point that was found or missed, or a false alarm."""

    video_id: str
    start_seconds: float
    end_seconds: float
    label: str
    kind: Kind


@dataclass(frozen=True)
class Counts:
    """Precision and recall are in percent, or None when there is nothing to divide by."""

    found: int
    missed: int
    false_alarms: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Counts":
        kinds = Counter(outcome.kind for outcome in outcomes)
        return cls(kinds["found"], kinds["missed"], kinds["false_alarm"])

    @property
    def precision(self) -> float | None:
        kept = self.found + self.false_alarms
        return 100 * self.found / kept if kept else None

    @property
    def recall(self) -> float | None:
        true = self.found + self.missed
        return 100 * self.found / true if true else None


def segment_outcomes(truth: Labels, matches: Sequence[Match], threshold: float) -> list[Outcome]:
    """Matching goes by falling score, so dropping the low scores changes no other match."""
    kept = [match for match in matches if match.prediction.score >= threshold]
    found = {id(match.truth) for match in kept}
    outcomes = [
        Outcome(
            span.video_id,
            span.start_seconds,
            span.end_seconds,
            span.label,
            "found" if id(span) in found else "missed",
        )
        for span in truth.segments
    ]
    alarms = (match.prediction for match in kept if match.truth is None)
    return outcomes + [
        Outcome(each.video_id, each.start_seconds, each.end_seconds, each.label, "false_alarm")
        for each in alarms
    ]

"""Fills the page's template. It has no script, loads nothing, and escapes every name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from ontal_models.evaluation.metrics import MATCH_TIOU, Evaluation
from ontal_models.evaluation.report.histograms import Histogram, delay_histogram, length_histogram
from ontal_models.evaluation.report.timelines import worst_timelines
from ontal_models.evaluation.scorecard import Scorecard
from ontal_models.templates import templates_of

_CLASSES_WITH_LENGTHS = 23


@dataclass(frozen=True)
class Attention:
    """Where the decoder looks. `weights` is [anchors, window], oldest snippet first."""

    model: str
    weights: np.ndarray
    anchors: Sequence[int]
    stride_seconds: float


@dataclass(frozen=True)
class _Lengths:
    label: str
    histogram: Histogram
    true_median: float | None
    predicted_median: float | None


def render_report(card: Scorecard, title: str, attention: Attention | None = None) -> str:
    environment = templates_of(__package__)
    environment.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.1f}"
    environment.filters["seconds"] = lambda value: f"{round(value, 2):.10g} s"
    segments = card.evaluation if isinstance(card.evaluation, Evaluation) else None
    delays = segments.delays_seconds if segments else []
    return environment.get_template("page.html").render(
        title=title,
        card=card,
        segments=segments,
        match_tiou=MATCH_TIOU,
        lengths=_lengths(card),
        delays=delay_histogram(delays) if delays else None,
        delay_quantiles=np.percentile(delays, [10, 50, 90]) if delays else None,
        timelines=worst_timelines(card),
        attention=attention,
    )


def _lengths(card: Scorecard) -> list[_Lengths]:
    """For all classes together, then for each of those with the lowest AP."""
    true, predicted = defaultdict(list), defaultdict(list)
    for span in card.truth.segments:
        true[span.label].append(span.end_seconds - span.start_seconds)
    for each in card.kept:
        predicted[each.label].append(each.end_seconds - each.start_seconds)
    precisions = card.evaluation.ap_by_class
    weakest = sorted(sorted(precisions, key=precisions.__getitem__)[:_CLASSES_WITH_LENGTHS])
    panels = [(label, true[label], predicted[label]) for label in weakest]
    if len(precisions) > 1:
        panels.insert(0, ("All classes", _joined(true), _joined(predicted)))
    return [
        _Lengths(label, length_histogram(a, b), median(a) if a else None, median(b) if b else None)
        for label, a, b in panels
        if a or b
    ]


def _joined(lengths: dict[str, list[float]]) -> list[float]:
    return [length for of_class in lengths.values() for length in of_class]

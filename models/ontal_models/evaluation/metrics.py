"""Mean average precision and emission delay, as ActivityNet's and OAT's evaluators define them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from ontal_models.errors import InputError
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import Labels, Segment
from ontal_models.labels.spans import SpanIndex, index_by_video

DEFAULT_TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
MATCH_TIOU = 0.5


@dataclass(frozen=True, slots=True)
class Match:
    """A prediction and the true instance that it found, or None for a false alarm."""

    prediction: Prediction
    truth: Segment | None


@dataclass(frozen=True)
class Evaluation:
    """Precisions are in percent. `matches` are those at `MATCH_TIOU`, by falling score."""

    ap_by_class_and_tiou: dict[str, dict[float, float]]
    matches: list[Match]

    @property
    def ap_by_class(self) -> dict[str, float]:
        return {label: fmean(row.values()) for label, row in self.ap_by_class_and_tiou.items()}

    @property
    def map_by_tiou(self) -> dict[float, float]:
        rows = list(self.ap_by_class_and_tiou.values())
        return {tiou: fmean(row[tiou] for row in rows) for tiou in rows[0]}

    @property
    def average_map(self) -> float:
        return fmean(self.map_by_tiou.values())

    @property
    def delays_seconds(self) -> list[float]:
        """Emission time less true end, for each true positive. Negative is early."""
        return [
            match.prediction.emitted_seconds - match.truth.end_seconds
            for match in self.matches
            if match.truth is not None and match.prediction.emitted_seconds is not None
        ]

    @property
    def mean_delay_seconds(self) -> float | None:
        delays = self.delays_seconds
        return fmean(delays) if delays else None


def evaluate(
    truth: Labels, predictions: Iterable[Prediction], tious: Sequence[float] = DEFAULT_TIOUS
) -> Evaluation:
    """Score the predictions for the videos of `truth`; those for other videos do not count."""
    if not truth.segments:
        raise InputError("The truth holds no action segment to evaluate against.")
    candidates = list(_candidates(truth, predictions))
    scores = np.array([each.prediction.score for each in candidates])
    in_ignored_span = np.array([each.in_ignored_span for each in candidates], bool)
    of_class = defaultdict(list)
    for index, each in enumerate(candidates):
        of_class[each.prediction.label].append(index)

    instances = Counter(segment.label for segment in truth.segments)
    table: dict[str, dict[float, float]] = {label: {} for label in sorted(instances)}
    for tiou in tious:
        hits = np.array([each is not None for each in _found(candidates, tiou)], bool)
        for label, row in table.items():
            indexes = np.array(of_class[label], int)
            judged = indexes[hits[indexes] | ~in_ignored_span[indexes]]
            row[tiou] = 100 * average_precision(scores[judged], hits[judged], instances[label])
    return Evaluation(table, _matches(candidates))


def match(truth: Labels, predictions: Iterable[Prediction]) -> list[Match]:
    """The `matches` of an evaluation, without its figures."""
    return _matches(list(_candidates(truth, predictions)))


def average_precision(
    scores: ArrayLike, is_positive: ArrayLike, positives: int | None = None
) -> float:
    """The area under the precision envelope, from 0 to 1; 0 when nothing is positive.

    `positives` also counts those that were never scored. Equal scores pass a threshold together,
    so their order does not matter.
    """
    scores, is_positive = np.asarray(scores, dtype=float), np.asarray(is_positive, dtype=bool)
    if not is_positive.any():
        return 0.0
    order = np.argsort(-scores)
    scores = scores[order]
    last_of_tie = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    found = np.cumsum(is_positive[order])[last_of_tie]
    envelope = np.maximum.accumulate((found / (last_of_tie + 1))[::-1])[::-1]
    return float(np.diff(found, prepend=0) @ envelope / (positives or found[-1]))


@dataclass(frozen=True, slots=True)
class _Candidate:
    prediction: Prediction
    overlaps: list[tuple[float, Segment]]  # true instances of its class, by falling tIoU
    in_ignored_span: bool  # where, by THUMOS'14's rule, a miss is neither right nor wrong


def _candidates(truth: Labels, predictions: Iterable[Prediction]) -> Iterator[_Candidate]:
    instances, ignored = index_by_video(truth.segments), index_by_video(truth.ignored)
    known = (prediction for prediction in predictions if prediction.video_id in truth.videos)
    for prediction in sorted(known, key=lambda prediction: -prediction.score):
        overlaps = _overlaps(prediction, instances[prediction.video_id])
        yield _Candidate(
            prediction,
            [overlap for overlap in overlaps if overlap[1].label == prediction.label],
            bool(truth.ignored and _overlaps(prediction, ignored[prediction.video_id])),
        )


def _overlaps(prediction: Prediction, index: SpanIndex) -> list[tuple[float, Segment]]:
    start, end = prediction.start_seconds, prediction.end_seconds
    overlaps = []
    for segment in index.touching(start, end):
        shared = min(end, segment.end_seconds) - max(start, segment.start_seconds)
        if shared > 0:
            union = (end - start) + (segment.end_seconds - segment.start_seconds) - shared
            overlaps.append((shared / union, segment))
    return sorted(overlaps, key=lambda overlap: -overlap[0])


def _found(candidates: list[_Candidate], threshold: float) -> Iterator[Segment | None]:
    """The true instance that each takes, of those that the better ones have left."""
    taken: set[int] = set()  # by identity, since two instances can be equal
    for candidate in candidates:
        for tiou, segment in candidate.overlaps:
            if tiou >= threshold and id(segment) not in taken:
                taken.add(id(segment))
                yield segment
                break
        else:
            yield None


def _matches(candidates: list[_Candidate]) -> list[Match]:
    return [
        Match(each.prediction, segment)
        for each, segment in zip(candidates, _found(candidates, MATCH_TIOU), strict=True)
        if segment or not each.in_ignored_span
    ]

"""From snippet scores to scored instances (section 3.1 of AAPL's paper). Times are in snippets."""

from collections.abc import Iterator

import numpy as np

from ontal_models.calibration import logit
from ontal_models.oat.instances import Candidate

UPSAMPLING = 24
THRESHOLDS = np.arange(1, 10) / 10
OUTER_SHARE = 0.25
VIDEO_SCORE_WEIGHT = 0.15
SOFT_NMS_SIGMA = 0.35
MIN_SCORE = 0.001


def runs(mask: np.ndarray) -> np.ndarray:
    """[runs, 2]: the start and the end of each stretch of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def upsample(scores: np.ndarray, times: int, phase: float) -> np.ndarray:
    """One class's scores at the middles of finer cells. Score i describes time i + `phase`."""
    cells = (np.arange(len(scores) * times) + 0.5) / times
    return np.interp(cells, np.arange(len(scores)) + phase, scores)


def generate_instances(
    probabilities: np.ndarray, phase: float, min_video_score: float
) -> list[Candidate]:
    """Instances from P [snippets, classes], of the classes whose video score is high enough."""
    top = np.sort(logit(probabilities), axis=0)[-max(1, len(probabilities) // 8) :]
    video_scores = 1 / (1 + np.exp(-top.mean(0)))
    instances = []
    for label in np.flatnonzero(video_scores >= min(min_video_score, video_scores.max())):
        scores = upsample(probabilities[:, label], UPSAMPLING, phase)
        totals = np.append(0, scores.cumsum())
        # Runs at higher thresholds nest inside those at the lowest, which never meet.
        for first, last in runs(scores > THRESHOLDS[0]):
            spans = first + np.concatenate([runs(scores[first:last] > t) for t in THRESHOLDS])
            contrasts = _contrast(totals, spans) + VIDEO_SCORE_WEIGHT * video_scores[label]
            instances += [
                Candidate(int(label), start / UPSAMPLING, end / UPSAMPLING, score)
                for start, end, score in _soft_nms(spans, contrasts / (1 + VIDEO_SCORE_WEIGHT))
            ]
    return instances


def _contrast(totals: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The mean score inside each span, less the mean in its margins."""
    starts, ends = spans.T
    margins = np.ceil(OUTER_SHARE * (ends - starts)).astype(int)
    before, after = (starts - margins).clip(0), (ends + margins).clip(max=len(totals) - 1)
    inner = totals[ends] - totals[starts]
    outer = totals[after] - totals[before] - inner
    return inner / (ends - starts) - outer / (after - before - (ends - starts)).clip(1)


def _soft_nms(spans: np.ndarray, scores: np.ndarray) -> Iterator[tuple[int, int, float]]:
    starts, ends = spans.T
    while scores[best := scores.argmax()] >= MIN_SCORE:
        yield int(starts[best]), int(ends[best]), float(scores[best])
        shared = (ends.clip(max=ends[best]) - starts.clip(starts[best])).clip(0)
        overlap = shared / (ends - starts + ends[best] - starts[best] - shared)
        # An exact copy, found again at another threshold, says nothing new.
        scores = scores * np.exp(-(overlap**2) / SOFT_NMS_SIGMA) * (overlap < 1)

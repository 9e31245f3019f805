"""From point labels and the teacher's scores to segments that agree with every label.

Each class is a hidden on/off chain along time. The teacher's scores are its evidence, and a
labelled point fixes its state. The posterior is the student's soft label; its runs are segments.
"""

from dataclasses import replace

import numpy as np

from ontal_models.aapl.instances import runs, upsample
from ontal_models.calibration import logit
from ontal_models.training.examples import Example

CELLS = 2  # to a snippet
SWITCH_ODDS = 0.01 / CELLS
MAX_LOGIT = 4.0
# Overlap suffers less from a segment that is too long than from one that is too short.
LEAN = 0.3
CERTAIN = 30.0
FINE = 4  # boundaries are read between cells, to this fraction of one


def with_pseudo_segments(
    example: Example, probabilities: np.ndarray, phase: float, trust: float
) -> Example:
    """`probabilities` [snippets, classes] are calibrated, and row i describes time i + `phase`."""
    logits = (logit(probabilities) + LEAN).clip(-MAX_LOGIT, MAX_LOGIT)
    evidence = np.column_stack([upsample(each, CELLS, phase) for each in logits.T]) * trust / CELLS
    classes = np.arange(evidence.shape[1])
    # A point on the edge of two cells fixes both.
    cells = (example.points[:, :1] * CELLS + [-0.13, 0.13]).astype(int).clip(0, len(evidence) - 1)
    evidence[cells] = -CERTAIN
    for pair, label in zip(cells, example.points[:, 1], strict=True):
        evidence[np.ix_(pair, classes == label)] = CERTAIN

    ratios = np.exp(evidence)
    odds = _odds_so_far(ratios) * ratios * _odds_so_far(ratios[::-1])[::-1]
    posterior = odds / (1 + odds)
    segments = [
        (start / (CELLS * FINE), end / (CELLS * FINE), label)
        for label in classes
        for start, end in runs(upsample(posterior[:, label], FINE, 0.5) > 0.5)
    ]
    soft_labels = posterior.reshape(example.length, CELLS, -1).mean(1).astype(np.float16)
    return replace(example, segments=np.reshape(sorted(segments), (-1, 3)), soft_labels=soft_labels)


def _odds_so_far(ratios: np.ndarray) -> np.ndarray:
    """The odds of being on at each cell, given the cells before it."""
    odds = np.ones_like(ratios)
    for cell in range(1, len(ratios)):
        before = odds[cell - 1] * ratios[cell - 1]
        odds[cell] = (before + SWITCH_ODDS) / (before * SWITCH_ODDS + 1)
    return odds

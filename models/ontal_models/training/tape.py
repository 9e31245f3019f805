"""An invented stream for the student: excerpts end to end, with cuts and fresh starts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ontal_models.oat.shape import NetworkShape
from ontal_models.training.augmentation import Augmenter
from ontal_models.training.examples import Example, coverage, cut_spans
from ontal_models.training.sampling import Spots

SNIPPETS = 4000


@dataclass(frozen=True)
class Tape:
    features: Tensor  # [snippets, width], standardised; zero where there is no video
    labels: Tensor  # [snippets, classes], from 0 to 1
    counts: Tensor  # [snippets]: False inside ignored spans
    segments: np.ndarray  # [segments, 3]

    @classmethod
    def record(
        cls,
        spots: Spots,
        augmenter: Augmenter,
        shape: NetworkShape,
        classes: int,
        distil: bool,
        rng: np.random.Generator,
    ) -> Self:
        features, labels, ignored, segments = [], [], [], []
        now, excerpt_length = 0, 8 * shape.window
        while now < max(SNIPPETS, 4 * shape.queue_length):
            example, first = spots.excerpt(excerpt_length)
            part = example.part(first, min(example.length, first + excerpt_length))
            speed = math.exp(rng.uniform(-1, 1) * augmenter.settings.stretch)
            length = max(1, int(part.length / speed))
            rows = ((np.arange(length) + 0.5) * speed).astype(int).clip(max=part.length - 1)
            stretch = (1 / speed, 1 / speed, 1)
            spans = cut_spans(part.segments * stretch, 0, length)
            blank = _blank_length(shape, now == 0 or not augmenter.settings.join, rng)

            excerpt = augmenter.excerpt(part.features[rows])
            features += [excerpt.new_zeros(blank, excerpt.shape[1]), excerpt]
            soft = _soft_labels(part, rows) if distil else None
            labels.append(np.zeros((blank, classes), np.float32))
            labels.append(coverage(spans, length, classes) if soft is None else soft)
            now += blank
            segments.append(spans + np.array([now, now, 0]))
            ignored.append(part.ignored * stretch * (1, 1, 0) + (now, now, 0))
            now += length
        return cls(
            torch.cat(features),
            torch.from_numpy(np.concatenate(labels)),
            torch.from_numpy(coverage(np.concatenate(ignored), now, 1)[:, 0] == 0),
            np.concatenate(segments),
        )


def _soft_labels(example: Example, rows: np.ndarray) -> np.ndarray | None:
    return None if example.soft_labels is None else example.soft_labels[rows].astype(np.float32)


def _blank_length(shape: NetworkShape, afresh: bool, rng: np.random.Generator) -> int:
    """Half the joins are cuts. A short blank shows an end and a start for little work."""
    chance = rng.random()
    if afresh or chance < 0.15:
        return shape.queue_length
    return int(rng.integers(4, 12)) if chance < 0.5 else 0

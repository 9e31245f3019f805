"""Features as the networks get them in training: standardised, then disturbed."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ontal_models.standardisation import Standardise
from ontal_models.training.examples import Example
from ontal_models.training.settings import Augmentation

SCENES = 256


def fit_standardisation(standardise: Standardise, examples: Sequence[Example]) -> None:
    snippets = sum(each.length for each in examples)
    mean = sum(each.features.sum(0, dtype=np.float64) for each in examples) / snippets
    variance = sum(np.square(each.features - mean).sum(0) for each in examples) / snippets
    deviation = np.sqrt(variance)
    standardise.mean.copy_(torch.as_tensor(mean))
    standardise.deviation.copy_(torch.as_tensor(np.where(deviation > 1e-6, deviation, 1)))


class Augmenter:
    def __init__(
        self,
        examples: Sequence[Example],
        standardise: Standardise,
        settings: Augmentation,
        rng: np.random.Generator,
    ) -> None:
        self.settings = settings
        self._standardise = standardise
        self._rng = rng
        chosen = rng.permutation(len(examples))[:SCENES]
        means = np.stack([examples[i].features.mean(0, dtype=np.float32) for i in chosen])
        self._scenes = standardise(torch.from_numpy(means))
        # Wide features repeat themselves, and stand far more dropout than narrow ones.
        share = min(max(0.15 * math.log2(means.shape[1] / 64), 0.1), 0.6)
        self._dropout = share * settings.feature_dropout
        self._masks = torch.empty(0)

    def excerpt(self, features: np.ndarray) -> Tensor:
        """Standardise [snippets, width], and move it towards another scene."""
        one, other = self._rng.integers(len(self._scenes), size=2)
        distance = self.settings.scene_shift * self._rng.normal()
        standardised = self._standardise(torch.from_numpy(features.astype(np.float32)))
        return standardised.add_(self._scenes[one] - self._scenes[other], alpha=distance)

    def drop(self, batch: Tensor) -> Tensor:
        """Dropout of single values of [excerpts, snippets, width], and of whole channels."""
        size = batch.numel()
        # Drawing fresh masks for each batch would cost more than the update itself.
        if len(self._masks) < 2 * size:
            self._masks = _mask((2 * size,), self._dropout, batch.device)
        first = self._rng.integers(size)
        channels = _mask((len(batch), 1, batch.shape[2]), self._dropout / 2, batch.device)
        return (batch * channels).mul_(self._masks[first : first + size].view(batch.shape))

    def drop_projected(self, projected: Tensor) -> Tensor:
        return torch.nn.functional.dropout(projected, self._dropout / 3)


def _mask(shape: tuple[int, ...], share: float, device: torch.device) -> Tensor:
    return (torch.rand(shape, device=device) >= share) / (1 - share)

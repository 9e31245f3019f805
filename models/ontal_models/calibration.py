"""Platt scaling, which makes a score the chance of being right."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat


def logit(probabilities: ArrayLike) -> np.ndarray:
    clipped = np.clip(np.asarray(probabilities, dtype=float), 1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    offset: FiniteFloat = 0.0

    def __call__(self, scores: ArrayLike) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh((self.slope * logit(scores) + self.offset) / 2)

    @classmethod
    def fit(cls, scores: ArrayLike, is_right: ArrayLike) -> Self:
        """Scores stay as they are when the examples cannot tell right from wrong."""
        # It is slow to import, and serving has no need of it.
        from sklearn.linear_model import LogisticRegression

        if len(np.unique(is_right)) < 2:
            return cls()
        fitted = LogisticRegression().fit(logit(scores)[:, None], is_right)
        slope = float(fitted.coef_[0, 0])
        return cls(slope=slope, offset=float(fitted.intercept_[0])) if slope > 0 else cls()

"""The trained teacher: the mean of one network for each fold."""

from collections.abc import Sequence

import numpy as np
import torch

from ontal_models.aapl.facts import TeacherFacts
from ontal_models.aapl.instances import generate_instances
from ontal_models.aapl.network import TeacherNetwork
from ontal_models.oat.instances import Candidate
from ontal_models.standardisation import Standardise

SNIPPETS_AT_ONCE = 4096


def instances_of(facts: TeacherFacts, probabilities: np.ndarray) -> list[Candidate]:
    calibrated = facts.snippet_calibration(probabilities)
    return [
        each._replace(score=float(facts.instance_calibration(each.score)))
        for each in generate_instances(calibrated, facts.phase, facts.min_video_score)
    ]


def with_context(features: np.ndarray, first: int, last: int, reach: int) -> np.ndarray:
    """Snippets `first` to `last` and `reach` more on each side. A recording's ends repeat."""
    return features[np.arange(first - reach, last + reach).clip(0, len(features) - 1)]


@torch.no_grad()
def score_recording(
    members: Sequence[TeacherNetwork],
    standardise: Standardise,
    features: np.ndarray,
) -> np.ndarray:
    """Each member's P: [members, snippets, classes]."""
    reach = members[0].shape.reach
    parts = []
    for first in range(0, len(features), SNIPPETS_AT_ONCE):
        last = min(first + SNIPPETS_AT_ONCE, len(features))
        part = torch.from_numpy(with_context(features, first, last, reach).astype(np.float32))
        standardised = standardise(part.to(standardise.mean.device))[None]
        parts.append(torch.cat([member(standardised).probabilities for member in members]))
    return torch.cat(parts, dim=1).cpu().numpy()

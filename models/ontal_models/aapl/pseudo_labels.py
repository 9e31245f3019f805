"""Ground-truth anchored pseudo-labelling (section 3.3 of AAPL's paper)."""

import torch
from torch import Tensor

from ontal_models.aapl.network import Scores


def spread_labels(
    scores: Scores,
    labels: Tensor,
    labelled: Tensor,
    present: Tensor,
    foreground_above: float,
    background_below: float,
) -> tuple[Tensor, Tensor]:
    """Extend each label over the confident interval around it. Returns new labels and mask."""
    known, inside = labelled[..., None], present[..., None]
    has_class = labels > 0
    has_action = has_class.any(-1, keepdim=True)
    foreground = _anchored(
        inside & (scores.probabilities > foreground_above), has_class, known & ~has_class
    )
    background = _anchored(
        inside & (scores.actionness_logits.sigmoid() < background_below),
        known & ~has_action,
        has_action,
    )
    return (has_class | foreground).float(), labelled | foreground.any(-1) | background[..., 0]


def _anchored(confident: Tensor, agrees: Tensor, contradicts: Tensor) -> Tensor:
    """The runs of `confident` along time that hold a label which agrees and none which does not."""
    run = (~confident).cumsum(1)

    def holds(marks: Tensor) -> Tensor:
        counts = run.new_zeros(run.shape[0], run.shape[1] + 1, run.shape[2])
        return torch.scatter_add(counts, 1, run, (marks & confident).long()).gather(1, run) > 0

    return confident & holds(agrees) & ~holds(contradicts)

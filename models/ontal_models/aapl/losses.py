"""AAPL's three losses. Equation numbers are the paper's.

Labels are [videos, snippets, classes] of 0 and 1, with a mask [videos, snippets] of the snippets
that have one. A labelled snippet with no class is background.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.aapl.network import Scores


def point_loss(scores: Scores, labels: Tensor, labelled: Tensor) -> Tensor:
    """Equations 2 and 3: a focal loss, with foreground and background averaged apart."""
    is_action = labels.amax(-1, keepdim=True)
    per_snippet = _focal(scores.actionness_logits, is_action) + _focal(scores.class_logits, labels)
    foreground = labelled & (is_action[..., 0] > 0)
    return (_mean(per_snippet, foreground) + _mean(per_snippet, labelled & ~foreground)).mean()


def video_loss(
    scores: Scores, labels: Tensor, present: Tensor, ratios: tuple[int, int], plain: bool = False
) -> Tensor:
    """Equations 4 to 8. `present` masks padding out.

    `plain` is ordinary cross-entropy instead, which takes a class with no point for absent.
    """
    logits = scores.probabilities.logit(eps=1e-6)
    in_video = labels.amax(1)
    top = _top_mean(logits, present, ratios[0])
    positive = -in_video * functional.logsigmoid(top)
    if plain:
        negative = -(1 - in_video) * functional.logsigmoid(-top)
    else:
        negative = -functional.logsigmoid(_top_mean(-logits, present, ratios[1]))
    return (positive + negative).sum(-1).mean()


class Prototypes:
    """Each class's running mean embedding (equations 9 and 10), and the loss anchored on it."""

    MOMENTUM = 0.001

    def __init__(self, class_means: Tensor) -> None:
        self.vectors = class_means

    def loss(self, embeddings: Tensor, labels: Tensor, temperature: float) -> Tensor:
        """Equation 11, over the batch's labelled snippets: [snippets, width] and their labels."""
        counts = labels.sum(0)[:, None]
        means = labels.T @ embeddings.detach() / counts.clamp(min=1)
        self.vectors = self.vectors.lerp(means, self.MOMENTUM * (counts > 0))
        similarity = functional.normalize(self.vectors) @ functional.normalize(embeddings).T
        log_shares = (similarity / temperature).log_softmax(-1)
        return -(log_shares * labels.T / counts.clamp(min=1)).sum()


def _focal(logits: Tensor, targets: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return ((logits.sigmoid() - targets).square() * entropy).sum(-1)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(1) / mask.sum(1).clamp(min=1)


def _top_mean(logits: Tensor, present: Tensor, ratio: int) -> Tensor:
    """The mean of each class's highest max(1, T // ratio) logits, T being that video's length."""
    sizes = (present.sum(1) // ratio).clamp(min=1)[:, None, None]
    top = logits.masked_fill(~present[..., None], -1e4).topk(int(sizes.max()), dim=1).values
    ranks = torch.arange(top.shape[1], device=top.device)[:, None]
    return (top * (ranks < sizes) / sizes).sum(1)

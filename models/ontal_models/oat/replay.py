"""The detector over a whole recording at once, which shares the work of overlapping windows."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.oat.head import Head
from ontal_models.oat.proposals import Proposals
from ontal_models.standardisation import Standardise

STEPS_AT_ONCE = 256


@torch.no_grad()
def queues_of(head: Head, standardise: Standardise, features: np.ndarray) -> Iterator[Tensor]:
    """Overlapping runs of projected snippets that give every step once, closing steps included."""
    lead = head.shape.queue_length - 1
    steps = len(features) + head.shape.closing_steps
    for first in range(0, steps, STEPS_AT_ONCE):
        last = min(first + STEPS_AT_ONCE, steps)
        real = features[max(0, first - lead) : last].astype(np.float32)
        blanks = (0, 0, max(0, lead - first), max(0, last - len(features)))
        standardised = standardise(torch.from_numpy(real).to(head.anchors.device))
        yield head.project(functional.pad(standardised, blanks))[None]


@torch.no_grad()
def observe_recording(
    head: Head, standardise: Standardise, features: np.ndarray
) -> tuple[Proposals, Tensor]:
    """Every step's raw proposals and snippet scores, on the CPU."""
    parts = []
    for queues in queues_of(head, standardise, features):
        proposals, snippet_scores = head.observe(queues)
        parts.append([part.cpu() for part in (*proposals, snippet_scores)])
    *joined, snippet_scores = (torch.cat(part) for part in zip(*parts, strict=True))
    return Proposals(*joined), snippet_scores


def histories_of(ranked: Proposals, length: int) -> Tensor:
    """Each step's score histories [steps, classes, length], as the detector would hold them."""
    return functional.pad(ranked.scores[..., 0], (0, 0, length - 1, 0)).unfold(0, length, 1)


@torch.no_grad()
def gated_rows(head: Head, proposals: Proposals) -> np.ndarray:
    ranked = head.rank(proposals)
    return head.gate(ranked, histories_of(ranked, head.decoding.history)).numpy()

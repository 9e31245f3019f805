"""From a network's outputs to each step's proposals (steps 1 and 2 of Algorithm 1).

Times here are in snippets from the moment at which the step's newest snippet is complete.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.oat.network import Observation
from ontal_models.oat.shape import NetworkShape

NMS_IOU = 0.3
CUES = 8


class Proposals(NamedTuple):
    """One for each step, class and anchor."""

    starts: Tensor
    ends: Tensor
    scores: Tensor
    # [steps, classes, anchors, CUES]: what a proposal is judged by. Empty without snippet scores.
    cues: Tensor


def iou(start: Tensor, end: Tensor, other_start: Tensor, other_end: Tensor) -> Tensor:
    shared = (torch.minimum(end, other_end) - torch.maximum(start, other_start)).clamp(min=0)
    return shared / (end - start + other_end - other_start - shared).clamp(min=1e-6)


def propose(shape: NetworkShape, anchors: Tensor, seen: Observation, refine: bool) -> Proposals:
    scores = seen.probabilities.transpose(1, 2)
    offsets, log_lengths = seen.regression.unbind(-1)
    ends = (anchors * offsets - shape.lag)[:, None].expand_as(scores)
    lengths = (anchors * log_lengths.exp()).clamp(max=4 * shape.window)[:, None]
    starts = ends - lengths
    if not shape.hindsight:
        return Proposals(starts, ends, scores, scores.new_zeros(*scores.shape, 0))

    logits = seen.snippet_logits.transpose(1, 2)
    if refine:
        evidence = _running_total(logits.clamp(-3, 3) / 2)
        doubt = 0.5 + 0.1 * lengths
        ends = _settle(ends, doubt, evidence)
        starts = torch.minimum(_settle(starts, doubt, -evidence), ends - 0.5)
    return Proposals(starts, ends, scores, _cues(starts, ends, scores, logits.sigmoid()))


def suppress_overlaps(proposals: Proposals, floor: float) -> Proposals:
    """Hard NMS within each step and class. Sorts by falling score, and zeroes the losers'."""
    scores, order = proposals.scores.sort(dim=-1, descending=True, stable=True)
    starts, ends = proposals.starts.gather(-1, order), proposals.ends.gather(-1, order)
    cues = proposals.cues.gather(2, order[..., None].expand_as(proposals.cues))
    beats = (_pairwise_iou(starts, ends) > NMS_IOU).triu(1)
    alive = scores > floor
    for rank in range(scores.shape[-1] - 1):
        alive = alive & ~(alive[..., rank, None] & beats[..., rank, :])
    return Proposals(starts, ends, scores * alive, cues)


def _pairwise_iou(starts: Tensor, ends: Tensor) -> Tensor:
    return iou(starts[..., None], ends[..., None], starts[..., None, :], ends[..., None, :])


def _running_total(values: Tensor) -> Tensor:
    return functional.pad(values.cumsum(-1), (1, 0))


def _total_at(totals: Tensor, times: Tensor) -> Tensor:
    """Read running totals [steps, classes, window + 1] at times [steps, classes, ...]."""
    window = totals.shape[-1] - 1
    places = (times.flatten(2) + window).clamp(0, window)
    below = places.long().clamp(0, window - 1)
    read = totals.gather(-1, below).lerp(totals.gather(-1, below + 1), places - below)
    return read.view(times.shape)


def _settle(boundaries: Tensor, doubt: Tensor, evidence: Tensor) -> Tensor:
    """Move each boundary to its posterior mean, given the class's snippet scores around it.

    An anchor regresses to within a share of its length, and for all classes at once. The snippet
    scores are sharper, and belong to one class.
    """
    deviations = torch.linspace(-3, 3, 13, device=boundaries.device)
    times = boundaries[..., None] + doubt[..., None] * deviations
    return ((_total_at(evidence, times) - deviations.square() / 2).softmax(-1) * times).sum(-1)


def _cues(starts: Tensor, ends: Tensor, scores: Tensor, snippet_scores: Tensor) -> Tensor:
    lengths = ends - starts
    margin = (lengths / 4).clamp(min=1)
    edges = torch.stack([starts - margin, starts, ends, ends + margin], dim=-1)
    spans = edges.clamp(-snippet_scores.shape[-1], 0).diff().clamp(min=0.25)
    means = _total_at(_running_total(snippet_scores), edges).diff() / spans
    before, inside, after = means.unbind(-1)
    weights = scores[..., None, :] + 1e-6
    agreement = (_pairwise_iou(starts, ends) * weights).sum(-1) / weights.sum(-1)
    cues = [
        scores.logit(eps=1e-3) / 2,
        inside.logit(eps=1e-3) / 2,
        before,
        after,
        snippet_scores[..., -1:].expand_as(scores),
        agreement,
        (ends / lengths).clamp(-1, 1),
        (ends / 2).tanh(),
    ]
    return torch.stack(cues, dim=-1)

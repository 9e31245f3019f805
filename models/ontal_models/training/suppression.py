"""Training the scorer and the SuppressNets, on proposals for held-out recordings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ontal_models.oat.head import Head
from ontal_models.oat.proposals import NMS_IOU, Proposals, iou
from ontal_models.oat.replay import histories_of
from ontal_models.oat.suppress_net import gate_inputs
from ontal_models.training.held_out import HeldOut
from ontal_models.training.optimisation import optimise
from ontal_models.training.settings import Optimiser

UPDATES = 400
BATCH = 1024
# Waiting is worth it only for a proposal that scores this much more.
MARGIN = 0.03


def train_suppression(head: Head, held_out: Sequence[HeldOut]) -> None:
    if head.scorer is not None:
        floor = head.decoding.proposal_floor
        _fit(head.scorer, [_scorer_examples(each, head.shape.window, floor) for each in held_out])
    ranked = [head.rank(each.proposals) for each in held_out]
    for mode, gate in head.gates.items():
        _fit(gate, [_gate_examples(head, each, early=mode == "early") for each in ranked])


def _live(proposals: Proposals, mask: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The time, class, start and end of each chosen proposal, in order of time."""
    steps, labels, _ = mask.nonzero(as_tuple=True)
    now = steps + 1
    return now, labels, (now + proposals.starts[mask]).clamp(min=0), now + proposals.ends[mask]


def _scorer_examples(held_out: HeldOut, window: int, floor: float) -> tuple[Tensor, ...]:
    """A proposal's target is the share of the tIoUs from 0.3 to 0.7 at which it would be right."""
    chosen = held_out.proposals.scores > floor
    now, labels, starts, ends = _live(held_out.proposals, chosen)
    overlap = torch.zeros(len(now))
    for start, end, label in torch.from_numpy(held_out.segments).float():
        visible_start = torch.maximum(start, now - window)
        with_this = iou(starts, ends.clamp(max=held_out.length), visible_start, end)
        overlap = torch.maximum(overlap, with_this * (labels == label))
    quality = ((overlap - 0.25) / 0.5).clamp(0, 1)
    return held_out.proposals.cues[chosen], quality, torch.ones(len(now))


def _gate_examples(head: Head, ranked: Proposals, early: bool) -> tuple[Tensor, ...]:
    """Open once whole-video NMS would keep nothing later. Errors weigh what they would cost."""
    chosen = (ranked.scores > 0) & (early | (ranked.ends <= 0))
    now, labels, starts, ends = _live(ranked, chosen)
    scores = ranked.scores[chosen]
    best_so_far, best_later = scores.clone(), torch.zeros_like(scores)
    for first in range(0, len(now), 256):
        some = slice(first, first + 256)
        reach = now[some][-1] - now[first] + head.shape.window
        near = (now - now[some].float().mean()).abs() < reach
        rivals = (labels[some, None] == labels[near]) & (
            iou(starts[some, None], ends[some, None], starts[near], ends[near]) > NMS_IOU
        )
        later = now[near] > now[some, None]
        best_later[some] = (scores[near] * (rivals & later)).amax(1)
        if not early:  # the best so far is held, and is what would go out
            best_so_far[some] = (scores[near] * (rivals & ~later)).amax(1)
    regret = best_later - best_so_far
    is_time = regret <= MARGIN
    inputs = gate_inputs(histories_of(ranked, head.decoding.history), ranked)[chosen]
    return inputs, is_time.float(), torch.where(is_time, best_so_far / 4, regret)


def _fit(network: nn.Module, examples: Sequence[tuple[Tensor, ...]]) -> None:
    inputs, targets, weights = (torch.cat(part) for part in zip(*examples, strict=True))
    if not len(inputs):
        return

    def loss_at(update: int) -> Tensor:
        batch = torch.randint(len(inputs), (BATCH,))
        return functional.binary_cross_entropy_with_logits(
            network(inputs[batch]), targets[batch], weights[batch] / weights.mean()
        )

    optimise(network, loss_at, Optimiser(rate=0.02, weight_decay=1e-3, decoupled=False), UPDATES)

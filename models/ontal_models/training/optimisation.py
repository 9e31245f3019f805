"""The update loop that every network is trained by."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ontal_models.training.settings import Optimiser

# The stage's name, and how much of it is done, from 0 to 1.
Progress = Callable[[str, float], None]


def optimise(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    settings: Optimiser,
    updates: int,
    on_update: Callable[[float], None] = lambda done: None,
) -> None:
    """Adam with a warm-up and cosine decay. The network ends frozen, on the CPU."""
    parameters = list(network.train().requires_grad_().parameters())
    optimiser = torch.optim.Adam(
        parameters,
        settings.rate,
        weight_decay=settings.weight_decay,
        decoupled_weight_decay=settings.decoupled,
        fused=True,
    )
    for update in range(updates):
        done = (update + 1) / updates
        scale = min(10 * done, 1) * (1 + math.cos(math.pi * update / updates)) / 2
        optimiser.param_groups[0]["lr"] = settings.rate * scale
        optimiser.zero_grad()
        loss_at(update).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        on_update(done)
    optimiser.zero_grad()
    network.eval().requires_grad_(False).cpu()


def share_of(progress: Progress, stage: str, index: int, count: int) -> Callable[[float], None]:
    """Report one of `count` equal runs as a part of their stage."""
    return lambda done: progress(stage, (index + done) / count)

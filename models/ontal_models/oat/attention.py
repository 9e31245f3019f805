"""Where in the window each anchor token looks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ontal_models.oat.head import Head
from ontal_models.oat.replay import queues_of
from ontal_models.standardisation import Standardise


@torch.no_grad()
def mean_anchor_attention(
    head: Head, standardise: Standardise, recordings: Iterable[np.ndarray]
) -> np.ndarray:
    """The last decoder layer's weights [anchors, window], over all steps, heads and members."""
    shape = head.shape
    total = torch.zeros(len(shape.anchors), shape.window)

    def record(attention: nn.Module, inputs: tuple[Tensor, ...], _: Any) -> None:
        # The layer asks for no weights, so ask again; `forward` itself runs no hooks.
        total.add_(attention.forward(*inputs)[1].sum(0))

    hooks = [
        member.get_submodule(
            f"decoder_layers.{shape.decoder_layers - 1}.multihead_attn"
        ).register_forward_hook(record)
        for member in head.members
    ]
    try:
        for features in recordings:
            for queues in queues_of(head, standardise, features):
                head.observe(queues)
    finally:
        for hook in hooks:
            hook.remove()
    return (total / total.sum(-1, keepdim=True)).numpy()

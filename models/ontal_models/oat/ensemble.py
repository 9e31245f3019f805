"""Several networks of one shape as one network, whose tensors have a first axis for the members.

Only the layers with weights are swapped, so `OatNetwork`'s own code runs the result.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ontal_models.oat.network import OatNetwork


def stack_members(members: Sequence[OatNetwork]) -> OatNetwork:
    """It takes [members, streams, snippets, width]."""
    network = deepcopy(members[0])
    _swap_layers(network, members)
    # One row for all streams, so the first layer's work on them is done once for a batch.
    tokens = torch.stack([member.anchor_tokens for member in members])[:, None]
    network.anchor_tokens = nn.Parameter(tokens)
    return network.eval().requires_grad_(False)


def _swap_layers(module: nn.Module, twins: Sequence[nn.Module]) -> None:
    for name, child in module.named_children():
        parts: list[Any] = [twin.get_submodule(name) for twin in twins]
        if isinstance(child, nn.MultiheadAttention):
            kind = _CrossAttention if name == "multihead_attn" else _SelfAttention
            module.add_module(name, kind(parts))
        elif isinstance(child, nn.Linear):
            module.add_module(name, _Linear([(part.weight, part.bias) for part in parts]))
        elif isinstance(child, nn.LayerNorm) and len(parts) > 1:
            module.add_module(name, _LayerNorm(parts))
        else:
            _swap_layers(child, parts)


class _Linear(nn.Module):
    def __init__(self, maps: Sequence[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([weight.T for weight, _ in maps]))
        self.bias = nn.Parameter(torch.stack([bias for _, bias in maps])[:, None])

    def forward(self, inputs: Tensor) -> Tensor:
        rows, weight = inputs.flatten(1, -2), self.weight
        if len(weight) == 1:  # a GPU then adds the bias inside the product
            outputs = torch.addmm(self.bias[0, 0], rows[0], weight[0])
        else:
            outputs = torch.baddbmm(self.bias, rows, weight)
        return outputs.view(*inputs.shape[:-1], -1)


class _LayerNorm(nn.Module):
    def __init__(self, norms: Sequence[nn.LayerNorm]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([norm.weight for norm in norms])[:, None, None])
        self.bias = nn.Parameter(torch.stack([norm.bias for norm in norms])[:, None, None])

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.layer_norm(inputs, inputs.shape[-1:]).mul_(self.weight).add_(self.bias)


class _SelfAttention(nn.Module):
    def __init__(self, layers: Sequence[nn.MultiheadAttention]) -> None:
        super().__init__()
        self.heads = layers[0].num_heads
        self.project = _Linear([(each.in_proj_weight, each.in_proj_bias) for each in layers])
        self.output = _Linear([(each.out_proj.weight, each.out_proj.bias) for each in layers])

    def forward(self, tokens: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        projected = self.project(tokens).flatten(0, 1).unflatten(-1, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(*projected.permute(2, 0, 3, 1, 4))
        return self.output(attended.transpose(1, 2).reshape(tokens.shape)), None


class _CrossAttention(nn.Module):
    """A few anchors look at many snippets, so the snippets are left as they are.

    Each head's key map is folded into its query map, and its value map into the output map. The
    keys' bias is the same for all snippets, and cancels in the softmax.
    """

    def __init__(self, layers: Sequence[nn.MultiheadAttention]) -> None:
        super().__init__()
        asks, outputs = zip(*map(_fold_heads, layers), strict=True)
        self.ask, self.output = _Linear(asks), _Linear(outputs)

    def forward(self, tokens: Tensor, memory: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        anchors, width = tokens.shape[-2:]
        queries = self.ask(tokens).view(*tokens.shape[:2], -1, width)  # one an anchor and head
        attended = (queries @ memory.mT).softmax(-1) @ memory
        return self.output(attended.view(*memory.shape[:2], anchors, -1)), None


def _fold_heads(layer: nn.MultiheadAttention) -> tuple[tuple[Tensor, Tensor], ...]:
    """The weight and bias from width to heads x width, and those for the way back."""
    query, key, value = layer.in_proj_weight.unflatten(0, (3, layer.num_heads, -1))
    query_bias, _, value_bias = layer.in_proj_bias.unflatten(0, (3, layer.num_heads, -1, 1))
    key = key.mT / layer.head_dim**0.5
    output = layer.out_proj.weight.unflatten(1, (layer.num_heads, -1)).transpose(0, 1)
    return (
        ((key @ query).flatten(0, 1), (key @ query_bias).flatten()),
        ((output @ value).transpose(0, 1).flatten(1), layer.out_proj(value_bias.flatten())),
    )

"""The transformer layer that X-CLIP's video and text towers are both made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.backbones.layers import Dense, Product
from ontal_models.devices import Compute

# CLIP's activation x * sigmoid(1.702 x) is silu(1.702 x) / 1.702, which has a fused kernel.
QUICK_GELU_SLOPE = 1.702


@dataclass(frozen=True)
class Weights:
    """The checkpoint's tensors under one prefix."""

    tensors: dict[str, Tensor]
    compute: Compute
    epsilon: float
    prefix: str = ""

    @classmethod
    def read(cls, checkpoint: Checkpoint, config: dict[str, Any], compute: Compute) -> Self:
        """`config` is that of one tower."""
        if config["hidden_act"] != "quick_gelu":
            raise ValueError(f"its activation is {config['hidden_act']}, not quick_gelu")
        tensors = {
            name: tensor
            for file in checkpoint.weight_files
            for name, tensor in load_file(file).items()  # memory-mapped: unused ones are not read
        }
        return cls(tensors, compute, config["layer_norm_eps"])

    def under(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[self.prefix + name].float()

    def constant(self, name: str) -> Tensor:
        return self[name].to(self.compute.device, self.compute.dtype, copy=True)

    def dense(self, *names: str, scale_in: float = 1.0, scale_out: float = 1.0) -> Product:
        """The named linear maps of one input, as one."""
        weight = torch.cat([self[f"{name}.weight"] for name in names]).mul_(scale_in * scale_out)
        bias = torch.cat([self[f"{name}.bias"] for name in names]).mul_(scale_out)
        return self._product(names[0], weight, bias)

    def _product(self, name: str, weight: Tensor, bias: Tensor) -> Product:
        return Dense(weight, bias, self.compute)

    def norm(self, name: str) -> Callable[[Tensor], Tensor]:
        weight, bias = self.constant(f"{name}.weight"), self.constant(f"{name}.bias")
        return partial(
            functional.layer_norm,
            normalized_shape=weight.shape,
            weight=weight,
            bias=bias,
            eps=self.epsilon,
        )


class Attention:
    def __init__(self, weights: Weights, heads: int, causal: bool = False) -> None:
        self._query = weights.dense("q_proj")
        self._key_value = weights.dense("k_proj", "v_proj")
        self._output = weights.dense("out_proj")
        self._heads = heads
        self._causal = causal

    def added_to(self, residual: Tensor, asking: Tensor, context: Tensor) -> Tensor:
        query = self._query(asking).unflatten(-1, (self._heads, -1)).transpose(1, 2)
        key_value = self._key_value(context).unflatten(-1, (2, self._heads, -1))
        key, value = key_value.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(
            query, key, value, is_causal=self._causal
        )
        return self._output.added_to(residual, attended.transpose(1, 2).flatten(2))


class Layer:
    def __init__(self, weights: Weights, heads: int, causal: bool = False) -> None:
        self._attention_norm = weights.norm("layer_norm1")
        self._attention = Attention(weights.under("self_attn"), heads, causal)
        self._mlp_norm = weights.norm("layer_norm2")
        self._expand = weights.dense("mlp.fc1", scale_out=QUICK_GELU_SLOPE)
        self._contract = weights.dense("mlp.fc2", scale_in=1 / QUICK_GELU_SLOPE)

    def __call__(
        self, tokens: Tensor, messages: Tensor | None = None, *, class_token_only: bool = False
    ) -> Tensor:
        """tokens [N, L, D]; messages [N, 1, D] are attended to, and have no output."""
        asking = context = self._attention_norm(tokens)
        if messages is not None:
            context = torch.cat([context, self._attention_norm(messages)], dim=1)
        if class_token_only:
            tokens, asking = tokens[:, :1].contiguous(), asking[:, :1].contiguous()
        tokens = self._attention.added_to(tokens, asking, context)
        return self._contract.added_to(tokens, self._expand.then_silu(self._mlp_norm(tokens)))

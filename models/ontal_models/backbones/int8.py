"""Products in 8 bits on a CPU, where they run twice as fast as in bf16. They need no calibration.

A row's scale never depends on another row, so a feature does not depend on its batch.
"""

from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.backbones.clip_layers import Weights
from ontal_models.backbones.layers import Product
from ontal_models.backbones.rotation import rotate_layer

ZERO_LEVEL = 128
# After `rotation`, a normalised token's values are close to normal: this clips them at 4.3 sigma.
LEVELS_PER_SIGMA = 30.0
# A few of its inputs dwarf the rest: in 8 bits it alone would add a third to the features' error.
KEPT_IN_FLOAT = "encoder.layers.0.mlp.fc2"


class Int8Layer(Weights):
    """The weights of one of X-CLIP's video layers, for rotated tokens."""

    @classmethod
    def of(cls, layer: Weights) -> Self:
        prefix = layer.prefix
        names = [name.removeprefix(prefix) for name in layer.tensors if name.startswith(prefix)]
        rotated = rotate_layer({name: layer[name] for name in names})
        tensors = {prefix + name: tensor for name, tensor in rotated.items()}
        return cls(tensors, layer.compute, layer.epsilon, prefix)

    def _product(self, name: str, weight: Tensor, bias: Tensor) -> Product:
        if (self.prefix + name).endswith(KEPT_IN_FLOAT):
            return super()._product(name, weight, bias)
        return Int8Dense(weight, bias)

    def norm(self, name: str) -> "ByteNorm":
        return ByteNorm(len(self["mlp.fc2.bias"]), self.epsilon)


class ByteNorm:
    """A layer norm with no gain or shift, whose output is bytes for `Int8Dense`."""

    def __init__(self, width: int, epsilon: float) -> None:
        self._gain = torch.full([width], LEVELS_PER_SIGMA)
        self._shift = torch.full([width], ZERO_LEVEL + 0.5)  # the cast rounds down
        self._epsilon = epsilon

    def __call__(self, tokens: Tensor) -> Tensor:
        shape = self._gain.shape
        levels = functional.layer_norm(tokens, shape, self._gain, self._shift, self._epsilon)
        return levels.clamp_(0, 255).to(torch.uint8)


class Int8Dense:
    """A `Product` of bytes from `ByteNorm`, or of floats, where each row gets its own scale."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        levels = (weight / self._scales[:, None]).round_()
        self._weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._zero_levels = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = bias
        self._level_sums = levels.sum(dim=1) * self._scales

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == torch.uint8:
            return self._of_bytes(inputs, "none")
        return self._of_floats(inputs)

    def then_silu(self, inputs: Tensor) -> Tensor:
        return self._of_bytes(inputs, "swish")

    def added_to(self, residual: Tensor, inputs: Tensor) -> Tensor:
        return self._of_floats(inputs).add_(residual)

    def _of_bytes(self, levels: Tensor, activation: str) -> Tensor:
        return self._product(levels, 1 / LEVELS_PER_SIGMA, ZERO_LEVEL, self._bias, activation)

    def _of_floats(self, inputs: Tensor) -> Tensor:
        lowest = inputs.amin(dim=-1, keepdim=True)
        step = (inputs.amax(dim=-1, keepdim=True) - lowest).div_(255).clamp_(min=1e-12)
        levels = torch.add(step / 2 - lowest, inputs).div_(step).to(torch.uint8)
        outputs = self._product(levels, 1.0, 0, None, "none")
        return outputs.mul_(step).addcmul_(lowest, self._level_sums).add_(self._bias)

    def _product(
        self, levels: Tensor, step: float, zero_level: int, bias: Tensor | None, activation: str
    ) -> Tensor:
        weight = self._weight, self._scales, self._zero_levels, bias
        return torch.ops.onednn.qlinear_pointwise(
            levels, step, zero_level, *weight, 1.0, 0, torch.float32, activation, [], ""
        )

"""Inference-only layers that take the fastest kernels of their device."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.devices import Compute


class Product(Protocol):
    """A linear map, optionally followed by SiLU or added to a residual."""

    def __call__(self, inputs: Tensor) -> Tensor: ...

    def then_silu(self, inputs: Tensor) -> Tensor: ...

    def added_to(self, residual: Tensor, inputs: Tensor) -> Tensor: ...


class Dense:
    """On a CPU the weights are laid out for oneDNN once, and what follows runs in one kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None, compute: Compute) -> None:
        self._weight = weight.to(compute.device, compute.dtype)
        self._bias = None if bias is None else bias.to(compute.device, compute.dtype, copy=True)
        if _onednn_runs(compute):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, None)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            return self._fused(inputs, "none")
        return functional.linear(inputs, self._weight, self._bias)

    def then_silu(self, inputs: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            return self._fused(inputs, "swish")
        return functional.silu(self(inputs), inplace=True)

    def added_to(self, residual: Tensor, inputs: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            return torch.ops.mkldnn._linear_pointwise.binary(
                inputs, residual, self._weight, self._bias, "add"
            )
        return self(inputs).add_(residual)

    def _fused(self, inputs: Tensor, activation: str) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            inputs, self._weight, self._bias, activation, [], ""
        )


def _onednn_runs(compute: Compute) -> bool:
    return (
        compute.device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and not torch.ops.mkldnn._is_mkldnn_acl_supported()  # Arm's library packs otherwise
        and (compute.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


class PixelScaling:
    """From bytes to the range that a checkpoint was trained on, with channels last."""

    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        settings = checkpoint.read_json("preprocessor_config.json")
        mean, std = 0.0, 1.0
        if settings.get("do_normalize", True) and "image_mean" in settings:
            mean, std = settings["image_mean"], settings["image_std"]
        self._scale = 1 / (255 * torch.tensor(std, device=compute.device))
        self._shift = -255 * torch.tensor(mean, device=compute.device) * self._scale
        self._dtype = compute.dtype

    def __call__(self, pictures: Tensor) -> Tensor:
        return torch.addcmul(self._shift, pictures.float(), self._scale).to(self._dtype)

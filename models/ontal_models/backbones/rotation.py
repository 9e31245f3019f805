"""Turns X-CLIP's tokens to other axes, which spreads their few huge channels over all the rest.

The rotation keeps a token's mean and length, so it commutes with a layer norm that has no gain or
shift. Those are folded into the next product, and the network computes what it did before.
"""

import math

import torch
from torch import Tensor

# Each norm of a layer, and the products that read its output.
NORMS = {
    "message_ln": ["message_attn.q_proj", "message_attn.k_proj", "message_attn.v_proj"],
    "layer_norm1": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "layer_norm2": ["mlp.fc1"],
}
READS_TOKENS = "message_fc"
WRITE_TOKENS = ["message_fc", "message_attn.out_proj", "self_attn.out_proj", "mlp.fc2"]


def rotate(values: Tensor, dim: int = -1, *, back: bool = False) -> Tensor:
    """A chirp filter: it shifts each frequency's phase, except the mean's, so it is orthogonal."""
    values = values.movedim(dim, -1)
    width = values.shape[-1]
    turns = torch.arange(width // 2 + 1).square() % width / width
    if width % 2 == 0:
        turns[-1] = 0  # the highest frequency must stay real
    phases = torch.polar(torch.ones_like(turns), turns * (-math.tau if back else math.tau))
    return torch.fft.irfft(torch.fft.rfft(values).mul_(phases), width).movedim(-1, dim)


def rotate_layer(layer: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights of one layer for rotated tokens, without those of its norms."""
    layer = dict(layer)
    for norm, readers in NORMS.items():
        gain, shift = layer.pop(f"{norm}.weight"), layer.pop(f"{norm}.bias")
        for name in readers:
            weight = layer[f"{name}.weight"]
            layer[f"{name}.bias"] = layer[f"{name}.bias"] + weight @ shift
            layer[f"{name}.weight"] = rotate(weight * gain)
    layer[f"{READS_TOKENS}.weight"] = rotate(layer[f"{READS_TOKENS}.weight"])
    for name in WRITE_TOKENS:
        for part in (f"{name}.weight", f"{name}.bias"):
            layer[part] = rotate(layer[part], dim=0)
    return layer

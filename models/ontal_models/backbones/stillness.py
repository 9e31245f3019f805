"""Tells when a camera's clip shows nothing new, so that its last feature can serve again."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.backbones.motion import NOISE_LEVEL
from ontal_models.video.snippets import Picture

BLOCK = 4  # pixels averaged in each direction, which evens out a sensor's noise


@dataclass(frozen=True)
class Stillness:
    """Pictures are compared with the first of their run, so a slow change adds up."""

    first: Tensor | None = None
    pictures: int = 0  # in the run

    def after(self, picture: Picture) -> Self:
        pixels = torch.as_tensor(picture).permute(2, 0, 1).float()
        blocks = functional.avg_pool2d(pixels, BLOCK, ceil_mode=True).cpu()
        if self.first is None or (blocks - self.first).abs().max() > 255 * NOISE_LEVEL:
            return replace(self, first=blocks, pictures=1)
        return replace(self, pictures=self.pictures + 1)

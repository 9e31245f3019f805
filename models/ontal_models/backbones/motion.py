"""Where a clip changes, from plain frame differences. Pretrained networks see little of this."""

import torch
from torch import Tensor
from torch.nn import functional

NOISE_LEVEL = 0.03  # of full brightness; smaller changes are sensor and compression noise
GRID = 7
PROFILE_RANKS = (1, 2, 4, 8, 16, 24)
PROFILE_WIDTH = len(PROFILE_RANKS) + 2 * GRID


def brightness(pictures: Tensor) -> Tensor:
    """uint8 [N, size, size, 3] -> R + G + B, [N, size, size]."""
    red, green, blue = pictures.unbind(dim=-1)
    return red.to(torch.int16) + green + blue


def motion_maps(clip_brightness: Tensor, grid: int = GRID) -> Tensor:
    """[B, frames, size, size] -> float32 [B, frames - 1, grid, grid]: mean change in each cell."""
    change = clip_brightness.diff(dim=1).abs_() / (3 * 255)
    return functional.adaptive_avg_pool2d(change.sub_(NOISE_LEVEL).clamp_(min=0), grid)


def recent_motion(maps: Tensor) -> Tensor:
    """[B, 7, 7]: the newest two maps, on a logarithmic scale."""
    return (functional.adaptive_avg_pool2d(maps[:, -2:], GRID).mean(dim=1) + 1e-3).log()


def motion_profile(recent: Tensor) -> Tensor:
    """[B, 20]: how much of the picture moves and how strongly, then in which rows and columns."""
    strongest = recent.flatten(1).sort(dim=1, descending=True).values
    ranked = torch.stack([strongest[:, rank - 1] for rank in PROFILE_RANKS], dim=1)
    return torch.cat([ranked, recent.amax(dim=2), recent.amax(dim=1)], dim=1)

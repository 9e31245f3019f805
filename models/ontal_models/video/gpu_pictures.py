"""What `pictures` does with FFmpeg, in torch, for frames that NVDEC left in GPU memory."""

from functools import lru_cache

import av
import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.video.pictures import FULL_RANGE, Orientation

# The share of red and of blue in luma, by FFmpeg's number for the matrix.
BT601_SHARES = (0.299, 0.114)
LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}


def picture_from_gpu_frame(
    frame: av.VideoFrame, box: tuple[int, int, int, int], size: int, orientation: Orientation
) -> Tensor:
    luma, chroma = (torch.from_dlpack(plane.__dlpack__()) for plane in frame.planes)
    picture = picture_from_planes(
        luma, chroma, box, size, orientation, frame.colorspace, frame.color_range
    )
    if picture.is_cuda:  # the decoder may reuse the frame's memory once it is released
        torch.cuda.current_stream(picture.device).synchronize()
    return picture


def picture_from_planes(
    luma: Tensor,
    chroma: Tensor,
    box: tuple[int, int, int, int],
    size: int,
    orientation: Orientation,
    color_space: int,
    color_range: int,
) -> Tensor:
    """NV12 or P010 planes, [H, W] and [H / 2, W / 2, 2] -> upright RGB, uint8 [size, size, 3].

    Both steps are linear, so the planes are shrunk first and few pixels are converted.
    """
    x, y, width, height = box
    luma = luma[y : y + height, x : x + width]
    chroma = chroma[y // 2 : (y + height + 1) // 2, x // 2 : (x + width + 1) // 2]
    planes = torch.cat([_squeeze(luma[None], size), _squeeze(chroma.permute(2, 0, 1), size)])
    matrix, shift = _to_rgb(color_space, color_range, luma.element_size(), luma.device)
    levels = torch.addmm(shift, planes.flatten(1).T, matrix)
    picture = levels.clamp_(0, 255).to(torch.uint8).view(size, size, 3)
    if orientation.quarter_turns:
        picture = picture.rot90(orientation.quarter_turns)
    return (picture.flip(1) if orientation.mirrored else picture).contiguous()


def _squeeze(planes: Tensor, size: int) -> Tensor:
    return functional.interpolate(
        planes[None].float(), (size, size), mode="bilinear", antialias=True
    )[0]


@lru_cache(64)
def _to_rgb(
    color_space: int, color_range: int, sample_bytes: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """One affine map, since each call to torch holds the GIL that all NVDEC streams share."""
    red, blue = LUMA_SHARES.get(color_space, BT601_SHARES)
    green = 1 - red - blue
    matrix = torch.tensor(
        [
            [1, 1, 1],
            [0, -2 * (1 - blue) * blue / green, 2 * (1 - blue)],
            [2 * (1 - red), -2 * (1 - red) * red / green, 0],
        ]
    )
    black = torch.tensor([0.0, 128, 128])
    if color_range != FULL_RANGE:
        matrix *= 255 / torch.tensor([[219], [224], [224]])
        black[0] = 16
    shift = 0.5 - black @ matrix  # the cast rounds down
    # P010 fills 16 bits from the top.
    return (matrix / 256 ** (sample_bytes - 1)).to(device), shift.to(device)

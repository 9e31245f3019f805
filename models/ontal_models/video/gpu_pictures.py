"""What `pictures` does with FFmpeg, in torch, for frames that NVDEC left in GPU memory."""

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
    grey = _squeeze(luma[None], size)[0]
    blue_excess, red_excess = _squeeze(chroma.permute(2, 0, 1), size) - 128
    if color_range != FULL_RANGE:
        grey = (grey - 16) * (255 / 219)
        blue_excess, red_excess = blue_excess * (255 / 224), red_excess * (255 / 224)
    red_share, blue_share = LUMA_SHARES.get(color_space, BT601_SHARES)
    red = grey + 2 * (1 - red_share) * red_excess
    blue = grey + 2 * (1 - blue_share) * blue_excess
    green = (grey - red_share * red - blue_share * blue) / (1 - red_share - blue_share)
    picture = torch.stack([red, green, blue], dim=-1).round_().clamp_(0, 255).to(torch.uint8)
    picture = picture.rot90(orientation.quarter_turns)
    return (picture.flip(1) if orientation.mirrored else picture).contiguous()


def _squeeze(planes: Tensor, size: int) -> Tensor:
    """[C, H, W] -> [C, size, size], on the scale of 8 bits. P010 fills 16 from the top."""
    resized = functional.interpolate(
        planes[None].float(), (size, size), mode="bilinear", antialias=True
    )
    return resized[0] if planes.dtype == torch.uint8 else resized[0] / 256

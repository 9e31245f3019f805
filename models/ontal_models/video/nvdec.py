"""Decoding on an NVIDIA GPU, into memory that torch can read without a copy."""

import logging

import av
import torch
from av.codec.hwaccel import HWAccel

logger = logging.getLogger(__name__)


def nvdec_context(codec: av.Codec, cuda_index: int) -> av.CodecContext | None:
    """None where NVDEC cannot be had. FFmpeg itself falls back on a profile that the GPU lacks."""
    # Older GPUs lack AV1, and FFmpeg's hardware-only AV1 decoder has nothing to fall back on.
    if codec.canonical_name == "av1":
        return None
    accelerator = HWAccel(
        "cuda",
        device=str(cuda_index),
        is_hw_owned=True,
        options={"primary_ctx": "0", "current_ctx": "1"},  # share the context that torch made
    )
    try:
        with torch.cuda.device(cuda_index):
            torch.cuda.current_stream().synchronize()  # makes it current on this thread
            context = av.CodecContext.create(codec, hwaccel=accelerator)
    except av.FFmpegError as error:
        logger.warning("NVDEC is not available (%s); decoding in software.", error.strerror)
        return None
    return context if context.is_hwaccel else None

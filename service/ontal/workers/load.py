"""Shares streams out between NVDEC and the cores, which together decode more than either."""

from collections.abc import Iterator
from contextlib import contextmanager

from ontal_models.video.packets import CodecConfig

NVDEC_CODECS = frozenset({"h264", "hevc", "vp9", "vp8", "mpeg2video", "mpeg4"})
FULL_HD_PIXELS = 1920 * 1080
STREAMS_PER_CORE = 5  # at 1080p30, with room for keyframes
SERVER_CORES = 3  # the event loop, the device's thread, and NVDEC's threads


class DecoderLoad:
    """Counts in pixels of a frame, since a stream's frame rate is not known when it opens."""

    def __init__(self, nvdec_streams: int, cores: int) -> None:
        software_streams = STREAMS_PER_CORE * max(0, cores - SERVER_CORES)
        self._capacity = {True: nvdec_streams, False: software_streams}
        self._pixels = {True: 0, False: 0}

    @contextmanager
    def place(self, config: CodecConfig | None) -> Iterator[bool]:
        """Whether the stream goes to NVDEC: it does if that leaves NVDEC the less full."""
        pixels = (config.width * config.height or FULL_HD_PIXELS) if config else 0
        is_possible = bool(config and config.codec in NVDEC_CODECS and self._capacity[True])
        on_nvdec = is_possible and self._fullness(True, pixels) <= self._fullness(False, pixels)
        self._pixels[on_nvdec] += pixels
        try:
            yield on_nvdec
        finally:
            self._pixels[on_nvdec] -= pixels

    def _fullness(self, nvdec: bool, added_pixels: int) -> float:
        capacity = self._capacity[nvdec]
        return (self._pixels[nvdec] + added_pixels) / capacity if capacity else float("inf")

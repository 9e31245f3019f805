"""From a decoded frame to the upright, square RGB picture that a backbone takes."""

from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
from av.filter import Graph

from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.packets import CodecConfig
from ontal_models.video.snippets import Picture

# FFmpeg's numbers for the matrices that it can convert from. Any other is read as BT.601.
KNOWN_COLOR_SPACES = {1, 4, 5, 6, 7, 9}
BT601 = 5
FULL_RANGE = 2


@dataclass(frozen=True)
class Orientation:
    quarter_turns: int = 0  # anticlockwise
    mirrored: bool = False  # after the turns

    @classmethod
    def of(cls, config: CodecConfig) -> "Orientation":
        return cls(round(config.rotation_degrees / 90) % 4, config.mirrored)

    def stored_box(self, crop: Crop, width: int, height: int) -> tuple[int, int, int, int]:
        if self.mirrored:
            crop = Crop(1 - crop.right, crop.top, 1 - crop.left, crop.bottom)
        return crop.box(width, height, self.quarter_turns)


class PictureMaker:
    """Crops, squeezes and converts colour in one pass, honouring each frame's range and matrix."""

    def __init__(self, size: int, crop: Crop | None = None) -> None:
        self._size = size
        self._crop = crop or Crop()
        self._layout: object = None
        self._graph = Graph()

    def __call__(self, frame: av.VideoFrame, orientation: Orientation) -> Picture:
        box = orientation.stored_box(self._crop, frame.width, frame.height)
        if frame.format.name == "cuda":
            from ontal_models.video.gpu_pictures import picture_from_gpu_frame

            with suppress(NotImplementedError):
                return picture_from_gpu_frame(frame, box, self._size, orientation)
            frame = frame.reformat(format="yuv444p", threads=1)  # not 4:2:0, so download it
        layout = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        try:
            if (layout, box) != self._layout:
                self._graph, self._layout = self._build_graph(frame, box), (layout, box)
            self._graph.vpush(frame)
            picture = np.rot90(self._graph.vpull().to_ndarray(), orientation.quarter_turns)
        except av.FFmpegError:
            raise InputError(
                f"A {frame.width}x{frame.height} {frame.format.name} frame cannot be made RGB."
            ) from None
        return (picture[:, ::-1] if orientation.mirrored else picture).copy()

    def _build_graph(self, frame: av.VideoFrame, box: tuple[int, int, int, int]) -> Graph:
        x, y, width, height = box
        matrix = frame.colorspace if frame.colorspace in KNOWN_COLOR_SPACES else BT601
        graph = Graph()
        graph.threads = 1  # the default is every core, for each stream
        graph.link_nodes(
            graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base="1/1",
            ),
            graph.add("crop", f"{width}:{height}:{x}:{y}:exact=1"),
            # The scaler refuses some tags that cameras write, and none of these is converted.
            graph.add("setparams", f"colorspace={matrix}:color_primaries=2:color_trc=2"),
            graph.add(
                "scale", f"{self._size}:{self._size}:flags=bilinear+full_chroma_int:threads=1"
            ),
            graph.add("format", "gbrp"),  # the scaler has vector code only for planes
            graph.add("scale", "threads=1"),
            graph.add("format", "rgb24"),
            graph.add("buffersink"),
        ).configure()
        return graph

"""The latest picture that a stream's model was given. It is encoded only if someone asks."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from ontal_models.video.crop import Crop
from ontal_models.video.packets import CodecConfig, RawFrame
from ontal_models.video.snippets import Picture, Snippet

USUAL_ASPECT = 16 / 9
JPEG_QUALITY = 85


@dataclass(frozen=True)
class Glimpse:
    picture: Picture  # squeezed square, as the backbone takes it
    seconds: float
    aspect: float  # width over height before the squeeze

    @cached_property
    def jpeg(self) -> bytes:
        pixels = (
            self.picture if isinstance(self.picture, np.ndarray) else self.picture.cpu().numpy()
        )
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
        return file.getvalue()


class Glimpses:
    def __init__(self) -> None:
        self.latest: Glimpse | None = None
        self.crop: Crop | None = None
        self._aspect = USUAL_ASPECT

    def note_format(self, video: CodecConfig | RawFrame) -> None:
        if not (video.width and video.height):
            return
        self._aspect = video.width / video.height
        if isinstance(video, CodecConfig):
            self._aspect *= float(video.sample_aspect_ratio)
            if video.rotation_degrees % 180:
                self._aspect = 1 / self._aspect

    def note_snippet(self, snippet: Snippet) -> None:
        if snippet.pictures:
            crop = self.crop or Crop()
            aspect = self._aspect * (crop.right - crop.left) / (crop.bottom - crop.top)
            self.latest = Glimpse(snippet.pictures[-1], snippet.end_seconds, aspect)

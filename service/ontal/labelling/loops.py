"""The frame to label and the moments around it, as upright JPEG pictures."""

import io
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from ontal.labelling.frames import TimedFrame, timed_frames
from ontal.labelling.keyframes import KeyframeIndex
from ontal.labelling.seeking import SeekableVideo
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.limits import MAX_FRAME_SECONDS
from ontal_models.video.pictures import Orientation, PictureMaker
from ontal_models.video.sampler import TOLERANCE_SECONDS

REACH_SECONDS = 1.0  # on each side of the frame
PICTURES_A_SECOND = 8
MAX_PICTURE_SIDE = 800
JPEG_QUALITY = 85
KEPT_PICTURES = 256


class NoPicture(InputError):
    """Training has no picture of this moment either."""


class Picture(NamedTuple):
    jpeg: bytes  # squeezed to a square, as for a backbone
    aspect_ratio: float  # which the page restores


@dataclass(frozen=True)
class Loop:
    seconds: float
    pictures: dict[float, Picture]  # by rising stream time; that of `seconds` is among them


class LoopReader:
    """One video, for one thread. Loops that follow each other share their decoding."""

    def __init__(self, index: KeyframeIndex, crop: Crop | None = None) -> None:
        self.index = index
        self._crop = crop or Crop()
        self._video = SeekableVideo(index.path)
        self._orientation = Orientation.of(self._video.config)
        self._makers: dict[int, PictureMaker] = {}
        self._kept: OrderedDict[float, Picture | None] = OrderedDict()
        self._frames: Iterator[TimedFrame] = iter(())
        self._on_show: TimedFrame = (math.inf, None)
        self._coming: TimedFrame = (math.inf, None)

    def close(self) -> None:
        self._video.close()
        self.index.close()

    def read(self, seconds: float, neighbours: Sequence[float] = ()) -> Loop:
        """`neighbours` are the frames within reach that will be asked for soon."""
        first = max(0, math.ceil((seconds - REACH_SECONDS) * PICTURES_A_SECOND))
        last = math.floor((seconds + REACH_SECONDS) * PICTURES_A_SECOND)
        moments = {seconds, *(step / PICTURES_A_SECOND for step in range(first, last + 1))}
        for moment in sorted(moments.union(neighbours)):
            if moment not in self._kept:
                frame = self._frame_at(moment)
                self._kept[moment] = None if frame is None else self._picture(frame)
            self._kept.move_to_end(moment)
        pictures = {at: picture for at in sorted(moments) if (picture := self._kept[at])}
        while len(self._kept) > KEPT_PICTURES:
            self._kept.popitem(last=False)
        if seconds not in pictures:
            raise NoPicture(f"{self._video.name} is damaged or has no picture in places.")
        return Loop(seconds, pictures)

    def _frame_at(self, seconds: float) -> av.VideoFrame | None:
        seconds += TOLERANCE_SECONDS
        keyframe = self.index.before(seconds)
        if seconds >= self.index.end_seconds:
            return None
        if self._on_show[0] > seconds or keyframe.seconds > self._coming[0] + REACH_SECONDS:
            packets = self._video.packets_from(keyframe)
            self._frames = timed_frames(self._video.config, packets, keyframe.seconds)
            self._on_show = self._coming = (-math.inf, None)
        while self._coming[0] <= seconds:
            self._on_show, self._coming = self._coming, next(self._frames, (math.inf, None))
        shown_at, frame = self._on_show
        is_gap = self._coming[0] - shown_at > MAX_FRAME_SECONDS
        return None if is_gap and seconds - shown_at > 1 / PICTURES_A_SECOND else frame

    def _picture(self, frame: av.VideoFrame) -> Picture:
        _, _, width, height = self._orientation.stored_box(self._crop, frame.width, frame.height)
        side = min(MAX_PICTURE_SIDE, max(width, height))
        if side not in self._makers:
            self._makers = {side: PictureMaker(side, self._crop)}
        jpeg = io.BytesIO()
        pixels = np.asarray(self._makers[side](frame, self._orientation))
        # The page enlarges a small picture, which would show coarse colour.
        chroma = "4:4:4" if 2 * side <= MAX_PICTURE_SIDE else "4:2:0"
        Image.fromarray(pixels).save(jpeg, "JPEG", quality=JPEG_QUALITY, subsampling=chroma)
        aspect = float(width * self._video.config.sample_aspect_ratio / height)
        return Picture(
            jpeg.getvalue(), 1 / aspect if self._orientation.quarter_turns % 2 else aspect
        )

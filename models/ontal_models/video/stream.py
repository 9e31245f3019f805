"""One stream's way from packets or raw frames to snippets. Training and serving both use it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import av

from ontal_models.backbones.recipe import FeatureRecipe
from ontal_models.errors import InputError
from ontal_models.video.clock import StreamClock
from ontal_models.video.crop import Crop
from ontal_models.video.decoding import DamagedVideo, Decoder, check_raw_frame, frame_from_raw
from ontal_models.video.packets import CodecConfig, Packet, RawFrame
from ontal_models.video.pictures import Orientation, PictureMaker
from ontal_models.video.sampler import Sampler
from ontal_models.video.snippets import Gap, Picture, Snippet

DAMAGED = "damaged video"
RAW_TIME_BASE = Fraction(1, 1_000_000)


class SnippetStream:
    """Synchronous and free of I/O. The snippets and gaps that it returns tile stream time.

    The first decoded frame lies at `start_seconds`, rounded up to a whole stride.
    """

    def __init__(
        self,
        recipe: FeatureRecipe,
        *,
        crop: Crop | None = None,
        start_seconds: float = 0.0,
        live: bool = False,
        cuda_index: int | None = None,
    ) -> None:
        recipe.require_backbone()
        self.decoder: str | None = None  # "software" or "nvdec", as of the latest frame
        self._sampler = Sampler(recipe, math.ceil(start_seconds / recipe.stride_seconds - 1e-6))
        self._start_seconds = self._sampler.covered_seconds
        self._clock = StreamClock(live)
        self._make_picture = PictureMaker(recipe.image_size, crop)
        self._cuda_index = cuda_index
        self._decoder: Decoder | None = None
        self._config: CodecConfig | None = None
        self._time_base = RAW_TIME_BASE
        self._orientation = Orientation()
        self._needs_keyframe = True
        self._damaged = False  # the decoder has concealed an error since the last keyframe
        self._last_frame_seconds = 0.0  # added at the end, to give the duration

    @property
    def seconds(self) -> float:
        """The stream time reached, and after `finish` the time at which the stream ended."""
        return self._start_seconds + self._clock.seconds + self._last_frame_seconds

    @property
    def covered_seconds(self) -> float:
        return self._sampler.covered_seconds

    def configure(self, config: CodecConfig) -> list[Snippet | Gap]:
        """Call before the first packet, and again whenever the codec's settings change."""
        decoder = Decoder(config, self._cuda_index)
        results = self._drain()
        self._decoder, self._config, self._time_base = decoder, config, config.time_base
        self._orientation = Orientation(round(config.rotation_degrees / 90) % 4, config.mirrored)
        return results

    def push(self, item: Packet | RawFrame) -> list[Snippet | Gap]:
        if isinstance(item, RawFrame):
            self._advance_to_raw(item)
            self.decoder = "software"
            return self._show(lambda: self._make_picture(frame_from_raw(item), Orientation()), 0)
        if self._decoder is None:
            raise InputError("A packet came before the codec's settings.")
        if item.new_extradata:
            return self._take_extradata(item) + self.push(replace(item, new_extradata=b""))
        if item.corrupt or (self._needs_keyframe and not item.keyframe):
            return self.skip(item, DAMAGED)
        self._needs_keyframe = False
        try:
            frames = self._decoder.decode(item)
        except DamagedVideo:
            return self.skip(item, DAMAGED)
        return self._show_frames(frames)

    def skip(self, item: Packet | RawFrame, reason: str = "overload") -> list[Snippet | Gap]:
        """Let time pass without decoding. One gap comes out when a keyframe is next pushed."""
        results = self._drain()
        if isinstance(item, RawFrame):
            self._advance_to_raw(item)
        else:
            results += self._take_extradata(item)
            if item.discard or (reason == DAMAGED and not self._clock.started):
                return results  # time starts with the first frame that could be shown
            self._clock.use_time_base(self._time_base)
            self._clock.advance(item.dts if item.pts is None else item.pts, item.duration)
        self._sampler.interrupt(reason)
        return results

    def finish(self) -> list[Snippet | Gap]:
        results = self._drain()
        if not self._clock.started:
            raise InputError("The video has no frame that can be decoded.")
        self._last_frame_seconds = self._clock.frame_seconds
        return results + self._sampler.finish(self._clock.seconds + self._last_frame_seconds)

    def _take_extradata(self, packet: Packet) -> list[Snippet | Gap]:
        if self._config is None or packet.new_extradata in (b"", self._config.extradata):
            return []
        return self.configure(replace(self._config, extradata=packet.new_extradata))

    def _drain(self) -> list[Snippet | Gap]:
        if self._decoder is None or self._needs_keyframe:
            return []
        self._needs_keyframe = True
        return self._show_frames(self._decoder.drain())

    def _advance_to_raw(self, raw: RawFrame) -> None:
        check_raw_frame(raw)
        self._clock.use_time_base(RAW_TIME_BASE)
        self._clock.advance(round(raw.seconds * RAW_TIME_BASE.denominator))

    def _show_frames(self, frames: Iterable[av.VideoFrame]) -> list[Snippet | Gap]:
        results: list[Snippet | Gap] = []
        self._clock.use_time_base(self._time_base)
        for frame in frames:
            self._clock.advance(frame.dts if frame.pts is None else frame.pts, frame.duration)
            self._damaged = frame.is_corrupt or (self._damaged and not frame.key_frame)
            if self._damaged:
                self._sampler.interrupt(DAMAGED)
                continue
            self.decoder = "nvdec" if frame.format.name == "cuda" else "software"
            # Stated durations can be wild, so trust none beyond the pace that frames keep.
            duration = min(frame.duration * float(self._time_base), self._clock.frame_seconds)
            results += self._show(partial(self._make_picture, frame, self._orientation), duration)
        return results

    def _show(self, render: Callable[[], Picture], duration: float) -> list[Snippet | Gap]:
        return self._sampler.show(render, self._clock.seconds, duration, self._clock.source_seconds)

"""One stream's way from packets or raw frames to snippets. Training and serving both use it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import av

from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.clock import StreamClock
from ontal_models.video.crop import Crop
from ontal_models.video.decoding import (
    DamagedVideo,
    Decoder,
    check_raw_frame,
    decoder_name,
    frame_from_raw,
)
from ontal_models.video.packets import CodecConfig, Packet, RawFrame, timestamp
from ontal_models.video.pictures import Orientation, PictureMaker
from ontal_models.video.sampler import Sampler
from ontal_models.video.snippets import Gap, Picture, Snippet

DAMAGED = "damaged video"
RAW_TIME_BASE = Fraction(1, 1_000_000)


class SnippetStream:
    """Synchronous and free of I/O. The snippets and gaps that it returns tile stream time.

    They begin at `start_seconds`, rounded up to a whole stride, where the first frame is put.
    To resume exactly, give as `source_seconds` what the source's clock read then: earlier frames
    only fill the first clip, and a later start leaves a gap.
    """

    def __init__(
        self,
        recipe: FeatureRecipe,
        *,
        crop: Crop | None = None,
        start_seconds: float = 0.0,
        source_seconds: float | None = None,
        live: bool = False,
        cuda_index: int | None = None,
    ) -> None:
        recipe.require_backbone()
        self.decoder: str | None = None  # "software" or "nvdec", as of the latest frame
        self._sampler = Sampler(recipe, math.ceil(start_seconds / recipe.stride_seconds - 1e-6))
        self._start_seconds = self._sampler.covered_seconds
        if source_seconds is not None:
            source_seconds += self._start_seconds - start_seconds
        self._clock = StreamClock(live, source_seconds, start_seconds)
        self._make_picture = PictureMaker(recipe.image_size, crop)
        self._cuda_index = cuda_index
        self._decoder: Decoder | None = None
        self._needs_keyframe = True
        self._damaged = False  # the decoder has concealed an error since the last keyframe
        self._last_frame_seconds = 0.0  # added at the end, to give the duration

    @property
    def seconds(self) -> float:
        """The stream time reached, and after `finish` the time at which the stream ended."""
        return self._start_seconds + max(0.0, self._clock.seconds + self._last_frame_seconds)

    @property
    def covered_seconds(self) -> float:
        """Where the last snippet or gap ended."""
        return self._sampler.covered_seconds

    def configure(self, config: CodecConfig) -> list[Snippet | Gap]:
        """Call before the first packet, and again whenever the codec's settings change."""
        decoder = Decoder(config, self._cuda_index)
        results = self._drain()
        self._decoder = decoder
        return results

    def push(self, item: Packet | RawFrame) -> list[Snippet | Gap]:
        if isinstance(item, RawFrame):
            self._advance_to_raw(item)
            self.decoder = "software"
            return self._show(lambda: self._make_picture(frame_from_raw(item), Orientation()), 0)
        results = self._take_new_extradata(item)
        if self._needs_keyframe and not item.keyframe:
            return results + self.skip(item, DAMAGED)
        try:
            frames = self._configured_decoder().decode(item)
        except DamagedVideo:
            # One lost frame is no gap, should a keyframe follow it.
            return results + (self.skip(item, DAMAGED) if self._needs_keyframe else self._drain())
        self._needs_keyframe = False
        return results + self._show_frames(frames)

    def skip(self, item: Packet | RawFrame, reason: str = "overload") -> list[Snippet | Gap]:
        """Let time pass without decoding. One gap comes out when a keyframe is next pushed."""
        results = self._drain()
        if isinstance(item, RawFrame):
            self._advance_to_raw(item)
        else:
            results += self._take_new_extradata(item)
            if item.discard or (reason == DAMAGED and not self._clock.started):
                return results  # time starts with the first frame that could be shown
            time_base = self._configured_decoder().config.time_base
            self._clock.pass_over(timestamp(item), item.duration, time_base)
        self._sampler.interrupt(reason)
        return results

    def finish(self) -> list[Snippet | Gap]:
        results = self._drain()
        if not self._clock.started:
            if self._start_seconds:  # the stream had its frames before it was resumed
                return []
            raise InputError("The video has no frame that can be decoded.")
        self._last_frame_seconds = self._clock.frame_seconds
        return results + self._sampler.finish(self._clock.seconds + self._last_frame_seconds)

    def _configured_decoder(self) -> Decoder:
        if self._decoder is None:
            raise InputError("A packet came before the codec's settings.")
        return self._decoder

    def _take_new_extradata(self, packet: Packet) -> list[Snippet | Gap]:
        config = self._configured_decoder().config
        if packet.new_extradata in (b"", config.extradata):
            return []
        return self.configure(replace(config, extradata=packet.new_extradata))

    def _drain(self) -> list[Snippet | Gap]:
        if self._needs_keyframe:
            return []
        self._needs_keyframe = True
        return self._show_frames(self._configured_decoder().drain())

    def _advance_to_raw(self, raw: RawFrame) -> None:
        check_raw_frame(raw)
        self._clock.advance(round(raw.seconds * RAW_TIME_BASE.denominator), 0, RAW_TIME_BASE)

    def _show_frames(self, frames: Iterable[av.VideoFrame]) -> list[Snippet | Gap]:
        results: list[Snippet | Gap] = []
        config = self._configured_decoder().config
        for frame in frames:
            self._clock.advance(timestamp(frame), frame.duration, config.time_base)
            self._damaged = frame.is_corrupt or (self._damaged and not frame.key_frame)
            if self._damaged:
                self._sampler.interrupt(DAMAGED)
                continue
            self.decoder = decoder_name(frame)
            # Stated durations can be wild, so trust none beyond the pace that frames keep.
            duration = min(frame.duration * float(config.time_base), self._clock.frame_seconds)
            render = partial(self._make_picture, frame, Orientation.of(config))
            results += self._show(render, max(0.0, duration))
        return results

    def _show(self, render: Callable[[], Picture], duration: float) -> list[Snippet | Gap]:
        return self._sampler.show(render, self._clock.seconds, duration, self._clock.source_seconds)

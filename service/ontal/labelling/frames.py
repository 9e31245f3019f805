"""Decoding from a keyframe on, by the rules that training follows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import av

from ontal_models.video.clock import MAX_RECORDED_STEP_SECONDS, StreamClock
from ontal_models.video.decoding import DamagedVideo, Decoder
from ontal_models.video.packets import CodecConfig, Packet, timestamp

TimedFrame = tuple[float, av.VideoFrame | None]


def decode(
    config: CodecConfig, packets: Iterable[Packet]
) -> Iterator[tuple[Packet, av.VideoFrame | None]]:
    """Frames in the order of showing, with the latest packet. None stands for a lost packet."""
    decoder, needs_keyframe, packet = Decoder(config), True, Packet(b"", None)
    for packet in packets:
        if packet.new_extradata not in (b"", decoder.config.extradata):
            yield from ((packet, frame) for frame in decoder.drain())
            decoder = Decoder(replace(config, extradata=packet.new_extradata))
        if needs_keyframe and not packet.keyframe:
            yield packet, None
            continue
        try:
            frames, needs_keyframe = decoder.decode(packet), False
        except DamagedVideo:
            frames, needs_keyframe = decoder.drain(), True
        yield from ((packet, frame) for frame in frames)
    yield from ((packet, frame) for frame in decoder.drain())


def timed_frames(
    config: CodecConfig, packets: Iterator[Packet], start_seconds: float
) -> Iterator[TimedFrame]:
    """Each frame with its stream time, given that of the keyframe which `packets` start with.

    None says that there is no sound picture from then on, through damage or the video's end.
    """
    if (first := next(packets, None)) is None:
        return
    source_seconds = None if first.pts is None else float(first.pts * config.time_base)
    clock = StreamClock(False, source_seconds, MAX_RECORDED_STEP_SECONDS)
    damaged = False
    for packet, frame in decode(config, chain([first], packets)):
        if frame is not None:
            clock.advance(timestamp(frame), frame.duration, config.time_base)
            damaged = frame.is_corrupt or (damaged and not frame.key_frame)
        elif not packet.discard:
            clock.pass_over(timestamp(packet), packet.duration, config.time_base)
        yield start_seconds + clock.seconds, None if damaged else frame
    yield start_seconds + clock.seconds + clock.frame_seconds, None

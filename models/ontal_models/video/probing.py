"""What the decoder sees in a source."""

from dataclasses import dataclass
from fractions import Fraction

import av

from ontal_models.errors import InputError
from ontal_models.video.clock import StreamClock
from ontal_models.video.decoding import DamagedVideo, Decoder, decoder_name
from ontal_models.video.demuxing import Demuxer
from ontal_models.video.packets import timestamp
from ontal_models.video.pictures import FULL_RANGE, Orientation

FRAMES_TO_DECODE = 16
MAX_LIVE_PACKETS = 3000
COLOR_MATRICES = {0: "rgb", 1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020"}


@dataclass(frozen=True)
class Probe:
    duration_seconds: float | None  # from the first frame that decodes; None for a live source
    width: int  # upright, in pixels that need not be square
    height: int
    display_aspect_ratio: float  # upright
    rotation_degrees: int  # anticlockwise, already applied to the sizes
    frames_per_second: float
    codec: str
    decoder: str
    container: str
    pixel_format: str
    color_matrix: str
    color_range: str
    interlaced: bool


def probe(video: Demuxer, read_to_end: bool, cuda_index: int | None = None) -> Probe:
    """Decodes a few frames. Reading to the end gives the true duration, not the stated one."""
    config, clock = video.config, StreamClock()
    first, count = _read_start(video, Decoder(config, cuda_index), clock, read_to_end)
    if read_to_end:
        for packet in video.packets():
            if not packet.discard:
                clock.pass_over(timestamp(packet), packet.duration, config.time_base)
                count += 1
    seconds = clock.seconds + clock.frame_seconds
    width, height = first.width, first.height
    aspect = Fraction(width, height) * config.sample_aspect_ratio
    if Orientation.of(config).quarter_turns % 2:
        width, height, aspect = height, width, 1 / aspect
    is_full = first.color_range == FULL_RANGE or first.format.is_rgb
    return Probe(
        duration_seconds=round(seconds, 3) if read_to_end else video.duration_seconds,
        width=width,
        height=height,
        display_aspect_ratio=round(float(aspect), 3),
        rotation_degrees=config.rotation_degrees,
        frames_per_second=round(count / seconds, 2),
        codec=config.codec,
        decoder=decoder_name(first),
        container=video.container_format,
        pixel_format=config.pixel_format or first.format.name,
        color_matrix="rgb"
        if first.format.is_rgb
        else COLOR_MATRICES.get(first.colorspace, "bt601"),
        color_range="full" if is_full else "limited",
        interlaced=first.interlaced_frame,
    )


def _read_start(
    video: Demuxer, decoder: Decoder, clock: StreamClock, has_end: bool
) -> tuple[av.VideoFrame, int]:
    """The first frame, and how many the clock has seen."""
    frames: list[av.VideoFrame] = []
    decoding = False
    for number, packet in enumerate(video.packets()):
        decoding = decoding or packet.keyframe
        try:
            frames += decoder.decode(packet) if decoding else []
        except DamagedVideo:
            decoding = False
        if len(frames) >= FRAMES_TO_DECODE or (number >= MAX_LIVE_PACKETS and not has_end):
            break
    for frame in frames:
        clock.advance(timestamp(frame), frame.duration, video.config.time_base)
    for frame in decoder.drain():  # frames that belong between these may be still to come
        clock.pass_over(timestamp(frame), frame.duration, video.config.time_base)
        frames.append(frame)
    if not frames:
        raise InputError(f"{video.name} has no frame that can be decoded.")
    return frames[0], len(frames)

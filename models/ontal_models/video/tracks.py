"""Which of a container's tracks to read, and what their decoders must know."""

import math
import struct
from dataclasses import replace
from fractions import Fraction

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from ontal_models.errors import InputError
from ontal_models.video.limits import MAX_PIXELS, check_resolution
from ontal_models.video.packets import AudioConfig, CodecConfig

NOT_VIDEO = Disposition.attached_pic | Disposition.timed_thumbnails
MICROSECONDS = Fraction(1, 1_000_000)


def main_track(container: InputContainer, name: str) -> av.VideoStream:
    """The first that is marked as the default, as a player would choose."""
    tracks = [track for track in container.streams.video if not track.disposition & NOT_VIDEO]
    if not tracks:
        has = "only audio and no video" if container.streams.audio else "no video"
        raise InputError(f"{name} has {has}.")
    track = max(tracks, key=_is_default)
    if track.codec_context is None:
        raise InputError(f"{name} has video in a codec that cannot be decoded.")
    return track


def audio_track(container: InputContainer) -> av.AudioStream | None:
    tracks = [track for track in container.streams.audio if track.codec_context and track.time_base]
    return max(tracks, key=_is_default, default=None)


def codec_config(track: av.VideoStream, audio: av.AudioStream | None, name: str) -> CodecConfig:
    context = track.codec_context
    check_resolution(context.width, context.height, name)
    return CodecConfig(
        codec=context.codec.canonical_name,
        time_base=track.time_base or MICROSECONDS,
        extradata=context.extradata or b"",
        width=context.width,
        height=context.height,
        sample_aspect_ratio=track.sample_aspect_ratio or Fraction(1),
        pixel_format=context.format.name if context.format else "",
        color_space=context.colorspace,
        color_range=context.color_range,
        codec_tag=context.codec_tag.encode("latin-1"),
        bits_per_coded_sample=context.bits_per_coded_sample,
        audio=_audio_config(audio) if audio else None,
    )


def with_orientation(
    config: CodecConfig, track: av.VideoStream, keyframe: av.Packet
) -> CodecConfig:
    if (matrix := _display_matrix(track, keyframe)) is None:
        return config
    a, b, _, c, d, *_ = struct.unpack_from("9i", matrix)
    mirrored = a * d < b * c
    degrees = round(math.degrees(math.atan2(-b, -a if mirrored else a)) / 90) * 90 % 360
    return replace(config, rotation_degrees=degrees, mirrored=mirrored)


def _is_default(track: Stream) -> bool:
    return bool(track.disposition & Disposition.default)


def _audio_config(track: av.AudioStream) -> AudioConfig:
    assert track.time_base
    context = track.codec_context
    return AudioConfig(
        context.codec.canonical_name,
        track.time_base,
        context.sample_rate,
        context.channels,
        context.extradata or b"",
    )


def _display_matrix(track: av.VideoStream, keyframe: av.Packet) -> bytes | None:
    """PyAV shows it only on a frame from the container's own decoder, so decode one."""
    context = track.codec_context
    context.thread_count = 1
    context.options = {"max_pixels": str(2 * MAX_PIXELS)}
    copy = av.Packet(keyframe.size)  # without the flag by which an edit list would discard it
    copy.update(bytes(keyframe))
    try:
        frames = context.decode(copy) or context.decode(None)
    except av.FFmpegError:
        return None
    finally:
        context.flush_buffers()
    matrix = frames[0].side_data.get("DISPLAYMATRIX") if frames else None
    return None if matrix is None else bytes(matrix)

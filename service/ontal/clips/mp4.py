"""Writes footage to an MP4, as it is or as H.264. Times are seconds from the clip's start."""

import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from heapq import merge
from pathlib import Path

import av
from av.container import OutputContainer
from av.filter import Graph

from ontal.clips.footage import Footage
from ontal.clips.sound import add_sound
from ontal_models.video.crop import Crop
from ontal_models.video.decoding import DamagedVideo, Decoder
from ontal_models.video.packets import CodecConfig
from ontal_models.video.pictures import Orientation

TICKS = 90_000
TIME_BASE = Fraction(1, TICKS)
MP4_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4", "mpeg2video", "mpeg1video", "mjpeg"}
LIMITED_RANGE = 1


def decode(footage: Footage) -> Iterator[av.VideoFrame]:
    """Frames with the footage's times, in ticks. What is damaged is left out."""
    decoder = Decoder(footage.config)
    for seconds, packet in footage.pictures:
        with suppress(DamagedVideo):
            ticks = round(seconds * TICKS)
            yield from decoder.decode(replace(packet, pts=ticks, dts=None, discard=False))
    yield from decoder.drain()


def write_mp4(
    path: Path,
    footage: Footage,
    first: av.VideoFrame,
    seconds: float,
    *,
    encode: bool,
    crop: Crop | None = None,
) -> bool:
    """Pictures before zero are kept for decoding, and an edit list hides them.

    Only what is encoded can be cropped. Returns whether it has sound.
    """
    options = {"movflags": "+faststart"}  # the index first, so that playing starts at once
    with av.open(f"file:{path}", "w", "mp4", container_options=options) as container:
        config = footage.config
        if encode:
            trim = partial(_cropped, crop, config)
            track = _encoding_track(container, trim(first))
            pictures = _encoded(track, footage, seconds, trim)
        else:
            track = _copying_track(container, config, first)
            pictures = _copied(track, footage, seconds)
        track.time_base = TIME_BASE
        track.codec_context.sample_aspect_ratio = config.sample_aspect_ratio
        if config.rotation_degrees or config.mirrored:
            track.set_display_rotation(config.rotation_degrees, hflip=config.mirrored)
        sound = add_sound(container, config.audio, footage.sound, seconds)
        for packet in merge(pictures, sound, key=lambda each: (each.dts or 0) * each.time_base):
            container.mux(packet)
    return bool(sound)


def _copying_track(
    container: OutputContainer, config: CodecConfig, first: av.VideoFrame
) -> av.VideoStream:
    # PyAV takes a codec's settings without opening its encoder only from a track that it has
    # read, so make a throwaway one.
    memory = io.BytesIO()
    with av.open(memory, "w", "nut") as scratch:
        packet = av.Packet(b"\0\0\0\1" + bytes(20))
        packet.stream = scratch.add_mux_stream(
            config.codec, width=16, height=16, time_base=TIME_BASE
        )
        packet.pts, packet.dts, packet.time_base, packet.is_keyframe = 0, 0, TIME_BASE, True
        scratch.mux(packet)
    memory.seek(0)
    with av.open(memory, "r", "nut") as template:
        track = container.add_stream_from_template(template.streams.video[0], opaque=True)
    context = track.codec_context
    context.extradata = config.extradata or None
    context.width, context.height, context.pix_fmt = first.width, first.height, first.format.name
    context.colorspace, context.color_range = first.colorspace, first.color_range
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    if config.codec == "hevc":
        context.codec_tag = "hvc1"  # the one that Apple's players take
    return track


def _copied(track: av.VideoStream, footage: Footage, seconds: float) -> Iterator[av.Packet]:
    """Decoding times are made anew, since Matroska has none and cameras' step back."""
    times = [round(picture.seconds * TICKS) for picture in footage.pictures]
    order = sorted(range(len(times)), key=times.__getitem__)
    for earlier, later in itertools.pairwise(order):
        times[later] = max(times[later], times[earlier] + 1)
    rising = [times[index] for index in order]
    delay = max(decoded - shown for decoded, shown in zip(rising, times, strict=True))
    ends = [*rising[1:], max(round(seconds * TICKS), rising[-1] + 1)]
    for picture, shown, decoded, end in zip(footage.pictures, times, rising, ends, strict=True):
        packet = av.Packet(picture.packet.data)
        packet.stream, packet.time_base = track, TIME_BASE
        packet.pts, packet.dts, packet.duration = shown, decoded - delay, end - decoded
        packet.is_keyframe = picture.packet.keyframe
        yield packet


def _cropped(crop: Crop | None, config: CodecConfig, frame: av.VideoFrame) -> av.VideoFrame:
    if crop is None:
        return frame
    x, y, width, height = Orientation.of(config).stored_box(crop, frame.width, frame.height)
    graph = Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=TIME_BASE),
        graph.add("crop", f"{width}:{height}:{x}:{y}"),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull()


def _encoding_track(container: OutputContainer, first: av.VideoFrame) -> av.VideoStream:
    track = container.add_stream("libx264", options={"preset": "veryfast", "crf": "21"})
    assert isinstance(track, av.VideoStream)
    context = track.codec_context
    context.width, context.height = max(2, first.width // 2 * 2), max(2, first.height // 2 * 2)
    context.time_base, context.thread_count, context.gop_size = TIME_BASE, 2, 60
    context.color_range = LIMITED_RANGE
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    if not first.format.is_rgb:
        context.colorspace = first.colorspace
    return track


def _encoded(
    track: av.VideoStream,
    footage: Footage,
    seconds: float,
    trim: Callable[[av.VideoFrame], av.VideoFrame],
) -> Iterator[av.Packet]:
    # Frames come out in the order of showing, even where the source had no times for that.
    times, latest = iter(sorted(each.seconds for each in footage.pictures)), -1
    untimed = footage.pictures[0].packet.pts is None
    for frame in decode(footage):
        ticks = round(next(times, seconds) * TICKS) if untimed else frame.pts or 0
        if ticks > latest:
            frame = trim(frame).reformat(
                track.width, track.height, "yuv420p", dst_color_range=LIMITED_RANGE, threads=1
            )
            frame.pts, frame.time_base, frame.duration, latest = ticks, TIME_BASE, 0, ticks
            frame.pict_type = av.video.frame.PictureType.NONE
            yield from track.encode(frame)
    yield from track.encode()

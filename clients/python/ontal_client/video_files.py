"""Any video file as packets. This alone needs PyAV: `pip install 'ontal-client[video]'`."""

import math
import struct
import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ontal_client.inputs import at_real_speed, packets
from ontal_client.v1 import ontal_pb2 as pb

if TYPE_CHECKING:
    import av

# Playlists and concat scripts would have this machine open other files and send them.
FORMATS = (
    "mov,matroska,avi,flv,live_flv,mpegts,mpeg,asf,ogg,mxf,nut,dhav,ivf,gif,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,jpeg_pipe"
)
MAX_SOUND_PACKETS = 1000  # between two pictures; 20 s of AAC


def video(
    path: str | Path, *, real_speed: bool = False, audio: bool = True
) -> Iterator[pb.PushRequest]:
    """The file's main video track, not decoded. Raises OSError or ValueError for a bad file.

    A file that is cut short gives a warning and a gap. The sound goes along for the sake of clips.
    """
    with _open(path) as container:
        track = _main_track(container, path)
        context = track.codec_context
        format = pb.VideoFormat(
            codec=context.codec.canonical_name,
            extradata=context.extradata or b"",
            time_base=_fraction(track.time_base),
            width=context.width,
            height=context.height,
            sample_aspect_ratio=_fraction(track.sample_aspect_ratio),
            pixel_format=context.format.name if context.format else "",
            color_space=context.colorspace,
            color_range=context.color_range,
            codec_tag=context.codec_tag.encode("latin-1"),
            bits_per_coded_sample=context.bits_per_coded_sample,
        )
        sound = _audio_track(container) if audio else None
        if sound:
            format.audio.CopyFrom(_audio_format(sound))
        if container.format.name.startswith(("mov", "matroska")):
            format.rotation_degrees, format.mirrored = _orientation(path)
        # AVI stores no presentation times, and FFmpeg's guesses scramble these codecs' B-frames.
        has_pts = not (container.format.name == "avi" and format.codec in ("h264", "hevc"))
        source = _packets(container, track, sound, has_pts)
        yield from packets(
            format, at_real_speed(format, source) if real_speed else source, live=real_speed
        )


def _open(path: str | Path) -> "av.container.InputContainer":
    import av

    options = {"format_whitelist": FORMATS, "protocol_whitelist": "file"}
    try:
        return av.open(f"file:{path}", "r", container_options=options, metadata_errors="replace")
    except OSError:
        raise
    except av.FFmpegError:
        raise ValueError(f"{path} is not a video in a supported format, or is damaged.") from None


def _main_track(container: "av.container.InputContainer", path: str | Path) -> "av.VideoStream":
    from av.stream import Disposition

    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    tracks = [t for t in container.streams.video if t.codec_context and not t.disposition & stills]
    if not tracks:
        has = "only audio and no video" if container.streams.audio else "no video"
        raise ValueError(f"{path} has {has}.")
    return max(tracks, key=lambda track: bool(track.disposition & Disposition.default))


def _audio_track(container: "av.container.InputContainer") -> "av.AudioStream | None":
    from av.stream import Disposition

    tracks = [track for track in container.streams.audio if track.codec_context and track.time_base]
    return max(tracks, key=lambda t: bool(t.disposition & Disposition.default), default=None)


def _audio_format(track: "av.AudioStream") -> pb.AudioFormat:
    context = track.codec_context
    return pb.AudioFormat(
        codec=context.codec.canonical_name,
        time_base=_fraction(track.time_base),
        sample_rate=context.sample_rate,
        channels=context.channels,
        extradata=context.extradata or b"",
    )


def _packets(
    container: "av.container.InputContainer",
    track: "av.VideoStream",
    sound: "av.AudioStream | None",
    has_pts: bool,
) -> Iterator[pb.Packet]:
    heard: list[pb.AudioPacket] = []
    reached = step = 0.0
    for packet in container.demux():
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            end = (ticks + (packet.duration or 0)) * float(packet.time_base)
            step = step if packet.duration or not reached else max(step, end - reached)
            reached = max(reached, end)
        if packet.size and packet.stream is track:
            picture = _packet(packet, has_pts)
            picture.audio.extend(heard)
            heard = []
            yield picture
        elif packet.stream is sound and packet.pts is not None and len(heard) < MAX_SOUND_PACKETS:
            heard.append(pb.AudioPacket(data=bytes(packet), pts=packet.pts))
    if heard:
        yield pb.Packet(discard=True, audio=heard)
    yield from _mark_if_cut_short(container, reached, step)


def _mark_if_cut_short(
    container: "av.container.InputContainer", reached: float, step: float
) -> Iterator[pb.Packet]:
    """If no track lasts as long as the header says. The last frame may last another `step`."""
    stated, format = (container.duration or 0) / 1e6, container.format.name.split(",")[0]
    if format == "avi":  # FFmpeg shortens the duration to fit the file, but not the count
        stated = max(float(t.frames * (t.time_base or 0)) for t in container.streams.video)
    if format in ("mov", "matroska", "flv", "avi") and stated - reached > 0.5 + step:
        warnings.warn(
            f"{container.name.removeprefix('file:')} is cut short: it ends at {reached:.1f} s "
            f"of the {stated:.1f} s that it states.",
            stacklevel=2,
        )
        yield pb.Packet(discard=True, stated_seconds=stated)


def _orientation(path: str | Path) -> tuple[int, bool]:
    """PyAV shows the display matrix only on a decoded frame."""
    import av

    with _open(path) as container:
        try:
            frame = next(container.decode(_main_track(container, path)), None)
        except av.FFmpegError:
            frame = None
    matrix = frame.side_data.get("DISPLAYMATRIX") if frame else None
    if matrix is None:
        return 0, False
    a, b, _, c, d, *_ = struct.unpack_from("9i", bytes(matrix))
    mirrored = a * d < b * c
    return round(math.degrees(math.atan2(-b, -a if mirrored else a)) / 90) * 90 % 360, mirrored


def _packet(packet: "av.Packet[Any]", has_pts: bool) -> pb.Packet:
    changed = packet.has_sidedata("new_extradata")
    return pb.Packet(
        data=bytes(packet),
        pts=packet.pts if has_pts else None,
        dts=packet.dts,
        duration=packet.duration or 0,
        keyframe=packet.is_keyframe,
        discard=packet.is_discard,
        corrupt=packet.is_corrupt,
        new_extradata=bytes(packet.get_sidedata("new_extradata")) if changed else b"",
    )


def _fraction(value: Fraction | None) -> pb.Fraction:
    value = value or Fraction(1)
    return pb.Fraction(numerator=value.numerator, denominator=value.denominator)

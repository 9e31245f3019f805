"""Packets and raw frames to FFmpeg frames, in software or on NVDEC."""

import av
import numpy as np
from av.codec.codec import UnknownCodecError
from av.video.codeccontext import VideoCodecContext

from ontal_models.errors import InputError
from ontal_models.video.limits import MAX_PIXELS, check_resolution
from ontal_models.video.packets import CodecConfig, Packet, RawFrame

RAW_PIXEL_FORMATS = {
    "rgb24": 3,
    "bgr24": 3,
    "gray": 1,
    "yuv420p": 1.5,
    "nv12": 1.5,
}  # bytes a pixel
# FFmpeg's own AV1 decoder only drives hardware.
SOFTWARE_DECODERS = {"av1": "libdav1d"}
# For these the decoder is the judge, since a demuxer also flags sound packets at every splice.
CODECS_THAT_REPORT_DAMAGE = {"h264", "mpeg2video", "mpeg4"}
# Stands in as the timestamp of a frame that must be decoded and not shown.
DISCARDED = -(1 << 62)


class DamagedVideo(Exception):
    """Nothing can be trusted until the next keyframe."""


class Decoder:
    def __init__(self, config: CodecConfig, cuda_index: int | None = None) -> None:
        self.config = config
        try:
            self._context = self._open(config, cuda_index)
        except (av.FFmpegError, ValueError, OverflowError):
            raise InputError(
                f"The codec settings of this {config.codec[:40]!r} video cannot be decoded."
            ) from None

    def _open(self, config: CodecConfig, cuda_index: int | None) -> VideoCodecContext:
        codec, context = _software_codec(config.codec), None
        if cuda_index is not None:
            from ontal_models.video.nvdec import nvdec_context

            context = nvdec_context(codec, cuda_index)
        context = context or av.CodecContext.create(codec)
        assert isinstance(context, VideoCodecContext)
        context.extradata = config.extradata or None
        context.width, context.height = config.width, config.height
        context.colorspace, context.color_range = config.color_space, config.color_range
        if config.pixel_format and not context.is_hwaccel:
            context.pix_fmt = config.pixel_format
        if config.codec_tag:
            context.codec_tag = config.codec_tag.decode("latin-1")
        context.bits_per_coded_sample = config.bits_per_coded_sample
        # Streams run side by side, and each frame thread would add a frame of delay.
        context.thread_count = 1
        # With room for the padding that FFmpeg counts; the exact limit is checked on frames.
        context.options = {"max_pixels": str(MAX_PIXELS + MAX_PIXELS // 32)}
        context.open()
        return context

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        """The frames that this packet releases, in the order of presentation."""
        if packet.corrupt and self.config.codec not in CODECS_THAT_REPORT_DAMAGE:
            raise DamagedVideo
        if not packet.data:  # FFmpeg would take it for the end of the stream
            return []
        compressed = av.Packet(len(packet.data))  # has the padding that decoders read into
        compressed.update(packet.data)
        compressed.pts = DISCARDED if packet.discard else packet.pts
        compressed.dts, compressed.duration = packet.dts, packet.duration
        compressed.is_keyframe = packet.keyframe
        return self._receive(compressed)

    def drain(self) -> list[av.VideoFrame]:
        """The frames held back for reordering. Decoding can then go on from a keyframe."""
        try:
            return self._receive(None)
        except DamagedVideo:
            return []
        finally:
            self._context.flush_buffers()

    def _receive(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            check_resolution(self._context.width, self._context.height)
            raise DamagedVideo from None
        for frame in frames:
            check_resolution(frame.width, frame.height)
        return [frame for frame in frames if frame.pts != DISCARDED]


def _software_codec(name: str) -> av.Codec:
    try:
        codec = av.Codec(name, "r")
    except UnknownCodecError:
        raise InputError(f"There is no decoder for the codec {name[:40]!r}.") from None
    # wrapped_avframe would read a packet's bytes as pointers.
    if codec.type != "video" or codec.name == "wrapped_avframe":
        raise InputError(f"{name!r} is not a video codec.")
    # By its codec and not by the name given, which could pick out any wrapper of hardware.
    return av.Codec(SOFTWARE_DECODERS.get(codec.canonical_name, codec.canonical_name), "r")


def decoder_name(frame: av.VideoFrame) -> str:
    return "nvdec" if frame.format.name == "cuda" else "software"


def check_raw_frame(raw: RawFrame) -> None:
    if raw.pixel_format not in RAW_PIXEL_FORMATS:
        raise InputError(
            f"A raw frame's pixel format must be one of {', '.join(RAW_PIXEL_FORMATS)}, "
            f"not {raw.pixel_format[:40]!r}."
        )
    check_resolution(raw.width, raw.height)
    pixel_bytes = RAW_PIXEL_FORMATS[raw.pixel_format]
    described = f"A {raw.width}x{raw.height} {raw.pixel_format} frame"
    if min(raw.width, raw.height) < 1 or (pixel_bytes % 1 and (raw.width % 2 or raw.height % 2)):
        raise InputError(f"{described} is not possible.")
    expected = int(raw.width * raw.height * pixel_bytes)
    if len(raw.data) != expected:
        raise InputError(f"{described} has {expected} bytes, not {len(raw.data)}.")
    if not abs(raw.seconds) < 1e12:
        raise InputError(f"A raw frame's time cannot be {raw.seconds} seconds.")


def frame_from_raw(raw: RawFrame) -> av.VideoFrame:
    pixels = np.frombuffer(raw.data, np.uint8)
    is_packed_color = RAW_PIXEL_FORMATS[raw.pixel_format] == 3
    shape = (-1, raw.width, 3) if is_packed_color else (-1, raw.width)
    return av.VideoFrame.from_ndarray(pixels.reshape(shape), format=raw.pixel_format)

"""Video on its way to a decoder, as plain values that cross a network or a process boundary."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol

from ontal_models.errors import InputError
from ontal_models.video.limits import check_resolution


@dataclass(frozen=True)
class AudioConfig:
    """The sound beside the video. Only highlight clips use it."""

    codec: str
    time_base: Fraction
    sample_rate: int
    channels: int
    extradata: bytes = b""


class AudioPacket(NamedTuple):
    data: bytes
    pts: int


@dataclass(frozen=True)
class CodecConfig:
    """What a decoder needs before the first packet."""

    codec: str  # FFmpeg's name, such as h264, hevc or av1
    time_base: Fraction  # seconds in one tick of the packets' times
    extradata: bytes = b""
    width: int = 0  # as stored; 0 where the packets themselves say
    height: int = 0
    sample_aspect_ratio: Fraction = Fraction(1)
    rotation_degrees: int = 0  # anticlockwise, to make the picture upright
    mirrored: bool = False  # left to right, after the rotation
    # FFmpeg's names and numbers, for what a container may state and its packets do not.
    pixel_format: str = ""
    color_space: int = 2  # unspecified
    color_range: int = 0  # unspecified
    codec_tag: bytes = b""  # four bytes; older codecs tell their variants apart by it
    bits_per_coded_sample: int = 0
    audio: AudioConfig | None = None

    def __post_init__(self) -> None:
        if not 0 < self.time_base <= 60:
            raise InputError(f"A time base of {self.time_base} seconds is not possible.")
        if min(self.width, self.height) < 0:
            raise InputError(f"A picture cannot be {self.width}x{self.height}.")
        check_resolution(self.width, self.height)


@dataclass(frozen=True, slots=True)
class Packet:
    """One compressed picture. Times are in ticks of the time base."""

    data: bytes
    pts: int | None
    dts: int | None = None
    duration: int = 0  # 0 when unknown
    keyframe: bool = False
    discard: bool = False  # cut by an edit list: decoded for the sake of others, never shown
    corrupt: bool = False
    new_extradata: bytes = b""  # replaces the configuration's from this packet on
    audio: tuple[AudioPacket, ...] = ()  # the sound that came since the previous packet
    stated_seconds: float = 0.0  # ends a file that is cut short: the length that it states


@dataclass(frozen=True, slots=True)
class RawFrame:
    """One upright, uncompressed picture with no padding between rows."""

    data: bytes
    width: int
    height: int
    pixel_format: str  # rgb24, bgr24, gray, yuv420p or nv12
    seconds: float  # on any clock of the sender's


Video = CodecConfig | Packet | RawFrame


class _Timed(Protocol):
    @property
    def pts(self) -> int | None: ...
    @property
    def dts(self) -> int | None: ...


def timestamp(packet_or_frame: _Timed) -> int | None:
    """AVI and some transport streams have only decode times."""
    return packet_or_frame.dts if packet_or_frame.pts is None else packet_or_frame.pts

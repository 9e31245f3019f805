"""Packets with their places on one smooth timeline, as the ring keeps them and a cut takes them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ontal_models.video.packets import CodecConfig, Packet


class TimedPicture(NamedTuple):
    seconds: float
    packet: Packet


class TimedSound(NamedTuple):
    seconds: float
    data: bytes


@dataclass
class Footage:
    """It can be decoded alone: its pictures are in decoding order and begin with a keyframe."""

    config: CodecConfig
    pictures: list[TimedPicture] = field(default_factory=list)
    sound: list[TimedSound] = field(default_factory=list)

    @property
    def start_seconds(self) -> float:
        return self.pictures[0].seconds

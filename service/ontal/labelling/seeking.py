"""A video file that can be read from any keyframe which has been seen before."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple

import av

from ontal_models.video.demuxing import SELF_CONTAINED_FORMATS, Demuxer
from ontal_models.video.packets import Packet

# These have no index, and their timestamps may be missing or start again.
FORMATS_SOUGHT_BY_BYTE = {"mpegts", "h264", "hevc"}


class Keyframe(NamedTuple):
    seconds: float  # stream time
    position: int  # bytes into the file
    ticks: int  # the container's own time


class SeekableVideo(Demuxer):
    def __init__(self, path: Path) -> None:
        options = {"format_whitelist": SELF_CONTAINED_FORMATS, "protocol_whitelist": "file"}
        self._arguments = (f"file:{path}", path.name, options)
        self.position = 0  # of the latest packet, or 0 if it states none
        super().__init__(*self._arguments)

    def packets_from(self, keyframe: Keyframe) -> Iterator[Packet]:
        """Only the byte position shows that a seek found the keyframe. If not, read up to it."""
        with suppress(av.FFmpegError):
            if self.container_format in FORMATS_SOUGHT_BY_BYTE:
                self._container.seek(keyframe.position, unsupported_byte_offset=True)
            else:
                self._container.seek(keyframe.ticks, stream=self._track)
            self._packets = self._read()
            if self._read_up_to(keyframe):
                return self.packets()
        self.close()
        super().__init__(*self._arguments)
        self._read_up_to(keyframe)
        return self.packets()

    def _read_up_to(self, keyframe: Keyframe) -> bool:
        self._packets = dropwhile(
            lambda packet: self.position < keyframe.position or not packet.is_keyframe,
            self._packets,
        )
        if (first := next(self._packets, None)) is None:
            return False
        self._packets = chain([first], self._packets)
        return self.position == keyframe.position

    def _read(self) -> Iterator[av.Packet]:
        self.position = 0
        for packet in super()._read():
            self.position = packet.pos or 0
            yield packet

"""What worker processes do. Nothing here may import torch."""

import io
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ontal.clips.jobs  # noqa: F401 (loaded with these, once, before the forks)
from ontal.ingest.connections import ConnectionGuard
from ontal.workers.link import Link
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop
from ontal_models.video.demuxing import Demuxer, open_bytes, open_file, open_url
from ontal_models.video.packets import CodecConfig, Packet, RawFrame, Video
from ontal_models.video.snippets import Gap, Snippet
from ontal_models.video.stream import SnippetStream

HUNG_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Skipped:
    """Shed under overload: only its time still counts."""

    video: Packet | RawFrame


@dataclass(frozen=True)
class DecoderPlan:
    recipe: FeatureRecipe
    crop: Crop | None
    live: bool
    start_seconds: float
    source_seconds: float | None  # the source's clock at the start, when a run goes on

    def open(self, cuda_index: int | None = None) -> SnippetStream:
        return SnippetStream(
            self.recipe,
            crop=self.crop,
            live=self.live,
            start_seconds=self.start_seconds,
            source_seconds=self.source_seconds,
            cuda_index=cuda_index,
        )


@dataclass(frozen=True)
class Decoded:
    output: list[Snippet | Gap]
    seconds: float  # the stream time reached
    decoder: str


def decode(stream: SnippetStream, batch: Sequence[Video | Skipped] | None) -> Decoded:
    """Decode a batch, or with None, flush."""
    output = stream.finish() if batch is None else []
    for item in batch or ():
        if isinstance(item, CodecConfig):
            output += stream.configure(item)
        elif isinstance(item, Skipped):
            output += stream.skip(item.video)
        else:
            output += stream.push(item)
    return Decoded(output, stream.seconds, stream.decoder or "")


def run_decoder(link: Link, plan: DecoderPlan) -> None:
    stream = plan.open()
    while True:
        batch = link.receive()
        signal.alarm(HUNG_SECONDS)  # its default action ends the process, even inside FFmpeg
        try:
            answer: Decoded | InputError = decode(stream, batch)
        except InputError as error:
            answer = error
        signal.alarm(0)
        link.send(answer)


def demux_url(
    link: Link, url: str, timeout_seconds: float, audio: bool, is_forbidden: Callable[[str], bool]
) -> None:
    guard = ConnectionGuard(is_forbidden, link.send)

    def open_guarded() -> Demuxer:
        demuxer = open_url(url, timeout_seconds, audio=audio)
        guard.require_attempt()
        return demuxer

    _demux(link, open_guarded, _as_a_camera_would)


def demux_bytes(link: Link, audio: bool) -> None:
    _demux(link, lambda: open_bytes(_ReceivedBytes(link), audio=audio), Demuxer.packets)


def demux_file(link: Link, path: Path, audio: bool) -> None:
    _demux(link, lambda: open_file(path, audio=audio), Demuxer.packets)


def _as_a_camera_would(demuxer: Demuxer) -> Iterator[Packet]:
    """A URL that names a recording is played at real speed, or most of it would be shed."""
    is_recording, zero = demuxer.duration_seconds is not None, None
    for packet in demuxer.packets():
        if is_recording and packet.pts is not None:
            seconds = float(packet.pts * demuxer.config.time_base)
            if zero is None or abs(zero + seconds - time.monotonic()) > 2:
                zero = time.monotonic() - seconds
            time.sleep(max(0, zero + seconds - time.monotonic()))
        yield packet


def _demux(
    link: Link, open_source: Callable[[], Demuxer], read: Callable[[Demuxer], Iterator[Packet]]
) -> None:
    """Send the codec's configuration, the packets, then None."""
    try:
        with open_source() as demuxer:
            link.send(demuxer.config)
            for packet in read(demuxer):
                link.send(packet)
        link.send(None)
    except InputError as error:
        link.send(error)
    while True:  # exiting with bytes unread could cost the server our last message
        link.receive()


class _ReceivedBytes(io.RawIOBase):
    """The chunks that the server sends, up to a None, as a file."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._chunk = memoryview(b"")
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._chunk or self._ended):
            chunk = self._link.receive()
            self._chunk, self._ended = memoryview(chunk or b""), chunk is None
        size = min(len(buffer), len(self._chunk))
        buffer[:size], self._chunk = self._chunk[:size], self._chunk[size:]
        return size

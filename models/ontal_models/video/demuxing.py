"""Containers to packets, from a file, from pushed bytes or from a URL."""

import errno
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self

import av
from av.stream import Discard

from ontal_models.errors import InputError
from ontal_models.video.certificates import ADVICE, split_trust
from ontal_models.video.limits import MAX_PIXELS
from ontal_models.video.packets import AudioPacket, CodecConfig, Packet
from ontal_models.video.tracks import (
    MICROSECONDS,
    audio_track,
    codec_config,
    main_track,
    with_orientation,
)
from ontal_models.video.truncation import LengthCheck
from ontal_models.video.urls import PROTOCOLS, redact, url_scheme

log = logging.getLogger(__name__)

# Formats that hold their own pictures. Playlists, concat scripts and SDP name other sources.
SELF_CONTAINED_FORMATS = (
    "mov,matroska,avi,flv,live_flv,mpegts,mpeg,asf,ogg,mxf,nut,dhav,ivf,gif,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,jpeg_pipe"
)
# HLS opens its audio and subtitle renditions too, under the same list.
HTTP_FORMATS = f"{SELF_CONTAINED_FORMATS},hls,aac,ac3,eac3,mp3,webvtt"
# A live playlist has nothing new until its next segment, commonly of up to 10 s, is whole.
HLS_SEGMENT_WAIT_SECONDS = 15.0
MAX_SOUND_PACKETS = 1000  # between two pictures; 20 s of AAC
FORMATS_WITH_ROTATION = {"mov", "matroska"}


class SourceLost(InputError):
    """A URL could not be opened, or stopped sending. Trying again may help."""


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def open_file(path: Path, *, audio: bool = False) -> "Demuxer":
    # The prefix keeps a name such as "concat:a|b" a name.
    options = {"format_whitelist": SELF_CONTAINED_FORMATS, "protocol_whitelist": "file"}
    return Demuxer(f"file:{path}", str(path), options, audio=audio)


def open_bytes(file: Readable, *, audio: bool = False) -> "Demuxer":
    """From a blocking file object, which need not seek. Its bytes can make nothing else open."""
    options = {
        "format_whitelist": SELF_CONTAINED_FORMATS,
        "protocol_whitelist": "none",
        "analyzeduration": "500000",  # microseconds; the default holds a live stream up for 5 s
    }
    return Demuxer(file, "The pushed data", options, audio=audio)


def open_url(url: str, timeout_seconds: float = 5.0, *, audio: bool = False) -> "Demuxer":
    """Opening, and each later read, fails with `SourceLost` after about `timeout_seconds`."""
    scheme = url_scheme(url)
    url, trust = split_trust(url)
    options = trust | {
        "format_whitelist": "rtsp" if scheme.startswith("rtsp") else HTTP_FORMATS,
        "protocol_whitelist": PROTOCOLS[scheme],
        "analyzeduration": "500000",
        "fpsprobesize": "0",
        "rtsp_transport": "tcp",
        "allowed_media_types": "video+audio" if audio else "video",
        "rw_timeout": str(round(timeout_seconds * 1e6)),
    }
    if ".m3u8" in url:  # silence on a socket still fails at `rw_timeout`
        timeout_seconds += HLS_SEGMENT_WAIT_SECONDS
    return Demuxer(url, redact(url), options, timeout_seconds, audio=audio)


class Demuxer:
    """The main video track of a container. Errors call it `name`, never by FFmpeg's own words
    for it, which hold a URL's password. With `audio`, the packets also carry the sound."""

    def __init__(
        self,
        source: Any,
        name: str,
        options: dict[str, str],
        timeout: float | None = None,
        *,
        audio: bool = False,
    ) -> None:
        self.name = name
        self._timeout = timeout
        self._waiting_since = time.monotonic()
        self._needs_seeking = False
        self._is_pushed = not isinstance(source, str)
        self._may_distrust = options.get("tls_verify") == "1" and "s://" in name[:8]
        try:
            self._container = av.open(
                source,
                "r",
                container_options=options,
                options={"max_pixels": str(2 * MAX_PIXELS), "threads": "1"},
                timeout=timeout,
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise self._explain(error) from None
        self._needs_seeking = self.container_format == "mov" and self._is_pushed
        self._may_distrust = False
        # Multipart JPEG has no timestamps, and FFmpeg would take any camera for 25 frames a second.
        self._timed_by_arrival = self.container_format == "mpjpeg" and timeout is not None
        try:
            self._audio = audio_track(self._container) if audio else None
            self._sound: list[AudioPacket] = []
            self._track = main_track(self._container, name)
            self._length = LengthCheck(self._container, self._track)
            self._packets = self._read()
            self.config = self._read_config()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    @property
    def container_format(self) -> str:
        return self._container.format.name.split(",")[0]

    @property
    def duration_seconds(self) -> float | None:
        """As the container states it. A live source states none."""
        if self._track.duration:
            return float(self._track.duration * self.config.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    def packets(self) -> Iterator[Packet]:
        # AVI stores no presentation times, and FFmpeg's guesses are wrong for these codecs.
        guessed = self.container_format == "avi" and self.config.codec in ("h264", "hevc")
        for packet in self._packets:
            if self._timed_by_arrival:
                yield Packet(bytes(packet), time.monotonic_ns() // 1000, keyframe=True)
                continue
            # FLV and MP4 bring new parameter sets beside the packets, when the picture changes.
            changed = packet.has_sidedata("new_extradata")
            yield Packet(
                bytes(packet),
                None if guessed else packet.pts,
                packet.dts,
                packet.duration or 0,
                packet.is_keyframe,
                packet.is_discard,
                packet.is_corrupt,
                bytes(packet.get_sidedata("new_extradata")) if changed else b"",
                self._take_sound(),
            )
        if self._sound:
            yield Packet(b"", None, discard=True, audio=self._take_sound())
        if problem := self._length.problem(self.name):
            yield Packet(b"", None, discard=True, stated_seconds=self._length.stated_seconds)
            if self._is_pushed:  # its sender sees no log
                raise InputError(problem)
            log.warning("%s", problem)

    def _take_sound(self) -> tuple[AudioPacket, ...]:
        sound, self._sound = tuple(self._sound), []
        return sound

    def _read(self) -> Iterator[av.Packet]:
        wanted = {self._track, self._audio or self._track, *self._length.tracks}
        for other in set(self._container.streams) - wanted:
            other.discard = Discard.all
        try:
            self._waiting_since = time.monotonic()
            for packet in self._container.demux(*wanted):
                self._length.see(packet)
                if packet.size and packet.stream is self._audio:
                    if packet.pts is not None and len(self._sound) < MAX_SOUND_PACKETS:
                        self._sound.append(AudioPacket(bytes(packet), packet.pts))
                elif packet.size and packet.stream is self._track:
                    yield packet
                    self._waiting_since = time.monotonic()
        except av.FFmpegError as error:
            raise self._explain(error) from None

    def _read_config(self) -> CodecConfig:
        config = codec_config(self._track, self._audio, self.name)
        if self._timed_by_arrival:
            return replace(config, time_base=MICROSECONDS)
        if self.container_format in FORMATS_WITH_ROTATION:
            first = next((packet for packet in self._packets if packet.is_keyframe), None)
            if first is not None:
                self._packets = chain([first], self._packets)
                return with_orientation(config, self._track, first)
        return config

    def _explain(self, error: av.FFmpegError) -> InputError:
        if self._timeout is not None:
            # Protocols disguise a timeout as other errors, so go by the time that has passed.
            waited = time.monotonic() - self._waiting_since
            if isinstance(error, av.ExitError | TimeoutError) or waited >= self._timeout:
                return SourceLost(f"{self.name} sent no video for {self._timeout:g} s.")
            # FFmpeg reports a certificate that it refuses as nothing more than this.
            advice = f" {ADVICE}" if self._may_distrust and error.errno == errno.EIO else ""
            return SourceLost(f"{self.name} cannot be read ({error.strerror}).{advice}")
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            return InputError(f"{self.name} cannot be opened ({error.strerror}).")
        if self._needs_seeking:
            return InputError(
                f"{self.name} is damaged, or is an MP4 with its index at the end, "
                "which has to be sent as packets."
            )
        return InputError(f"{self.name} is not a video in a supported format, or is damaged.")

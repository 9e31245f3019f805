"""Where a video's keyframes are in stream time.

Stream time is not the container's: it smooths over clocks that wrap, jump or restart. So the
packets before a frame have to be read, though not decoded, once. What they showed is cached.
"""

import hashlib
import json
import math
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ontal.labelling.frames import decode
from ontal.labelling.seeking import Keyframe, SeekableVideo
from ontal_models.durable_files import replace_file
from ontal_models.errors import InputError
from ontal_models.video.clock import StreamClock
from ontal_models.video.packets import Packet, timestamp
from ontal_models.video.truncation import FORMATS_WITH_LENGTH

# Part of every key. Raise it when the files' layout or the clock changes.
CACHE_VERSION = 1
MIN_SPACING_SECONDS = 0.9
SAVED_EVERY_SECONDS = 120.0


class KeyframeIndex:
    """Reads no further into the file than it is asked to. Threads may share it."""

    def __init__(self, path: Path, cache_folder: Path) -> None:
        self.path = path
        self.end_seconds = math.inf  # until the end has been reached
        self._keyframes: list[Keyframe] = []
        self._reached = self._saved = -math.inf
        self._scan: Iterator[float] | None = None
        self._lock = threading.Lock()
        status = path.stat()
        key = json.dumps([CACHE_VERSION, str(path.resolve()), status.st_size, status.st_mtime_ns])
        self._entry = cache_folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        try:
            self._load()
        except (OSError, ValueError, TypeError):  # absent or damaged
            self.duration_seconds = self._measure()
            self._save()

    def before(self, seconds: float) -> Keyframe:
        """The keyframe from which to decode the frame at `seconds`."""
        with self._lock:
            self._read_past(seconds)
            if self._reached > self._saved + SAVED_EVERY_SECONDS:
                self._save()
            after = bisect_right(self._keyframes, seconds, key=lambda each: each.seconds)
            return self._keyframes[max(0, after - 1)]

    def close(self) -> None:
        with self._lock:
            self._scan = None

    def _measure(self) -> float:
        """The stated length, in formats that have one. It may prove too long."""
        with SeekableVideo(self.path) as video:
            if video.container_format in FORMATS_WITH_LENGTH and video.duration_seconds:
                return video.duration_seconds
        self._read_past(math.inf)
        return self.end_seconds

    def _read_past(self, seconds: float) -> None:
        try:
            while self._reached <= seconds and self.end_seconds == math.inf:
                self._scan = self._scan or self._scan_packets()
                self._reached = next(self._scan, math.inf)
        except InputError:
            self._scan = None
            raise

    def _scan_packets(self) -> Iterator[float]:
        with SeekableVideo(self.path) as video:
            self._keyframes = self._keyframes or [_first_keyframe(video)]
            start, clock, config = self._keyframes[-1], StreamClock(), video.config
            settings_changed, passed = False, start.position
            for packet in video.packets_from(start):
                if packet.discard and clock.started:
                    continue
                clock.pass_over(timestamp(packet), packet.duration, config.time_base)
                seconds, last = start.seconds + clock.seconds, self._keyframes[-1]
                if (
                    packet.keyframe
                    and (packet.new_extradata or not settings_changed)
                    and seconds >= last.seconds + MIN_SPACING_SECONDS
                    and video.position
                    > passed  # packets can share one, and seeking finds the first
                ):
                    self._keyframes.append(_keyframe(seconds, video, packet))
                if packet.keyframe:
                    passed = max(passed, video.position)
                if packet.new_extradata:  # a decoder that starts later would not be told
                    settings_changed = packet.new_extradata != config.extradata
                yield seconds
            self.end_seconds = start.seconds + clock.seconds + clock.frame_seconds

    def _load(self) -> None:
        self.duration_seconds, end, keyframes = json.loads(self._entry.read_bytes())
        self._keyframes = [Keyframe(*each) for each in keyframes]
        self.end_seconds = end or math.inf
        if self._keyframes:
            self._reached = self._saved = math.inf if end else self._keyframes[-1].seconds

    def _save(self) -> None:
        end = None if self.end_seconds == math.inf else self.end_seconds
        with suppress(OSError):  # it only saves time
            self._entry.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._entry, json.dumps([self.duration_seconds, end, self._keyframes]))
        self._saved = self._reached


def _first_keyframe(video: SeekableVideo) -> Keyframe:
    """Time starts at the first frame that decodes, which an edit list may put after a keyframe."""
    candidates: list[tuple[Keyframe, Packet]] = []

    def watched() -> Iterator[Packet]:
        for packet in video.packets():
            if packet.keyframe:
                candidates.append((_keyframe(0.0, video, packet), packet))
            yield packet

    for _, frame in decode(video.config, watched()):
        if frame is None:
            candidates.clear()
            continue
        keyframe, packet = candidates[0]
        if packet.pts is None or frame.pts is None:
            return keyframe
        return keyframe._replace(seconds=float((packet.pts - frame.pts) * video.config.time_base))
    raise InputError(f"{video.name} has no frame that can be decoded.")


def _keyframe(seconds: float, video: SeekableVideo, packet: Packet) -> Keyframe:
    return Keyframe(seconds, video.position, timestamp(packet) or 0)

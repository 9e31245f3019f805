"""An HTTP camera for the soak: as fast as the server can take it, and unreliable."""

import itertools
import math
import random
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av

from ontal_client import GAP, ONLINE, STARTED, Event, Snippet

FPS = 2
KEYFRAME_INTERVAL = 10
CORRUPT_SHARE = 0.002
MEAN_CONNECTION_SECONDS = 600
# Staying this close to the server's position keeps the soak from being one long overload.
LEAD_SECONDS = 24


class SoakCamera:
    """Sends a looped clip until `stop` is set, and checks the server's account of it."""

    def __init__(self, clip: Path, stop: threading.Event, seed: int, steady: bool) -> None:
        """A `steady` camera never disconnects, so that its workers live through the whole soak."""
        self.sent: list[float] = []  # seconds, for each connection
        self.corrupt_packets = self.holes = self.announced_clips = 0
        self.seconds_by_fate: dict[str, float] = defaultdict(float)
        self._covered, self._position_seconds = [0.0], 0.0
        self.open_actions: set[str] = set()
        self.recoveries: list[float] = []
        self._clip, self._stop, self._steady = clip, stop, steady
        self._random = random.Random(seed)
        self._back_at: float | None = None
        self._online = False
        self._progress = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        self.thread = threading.Thread(target=self._serve, daemon=True)

    @property
    def shortfall_seconds(self) -> float:
        """The most by which a connection's snippets and gaps fall short of what it sent."""
        pairs = itertools.zip_longest(self.sent, self._covered, fillvalue=0.0)
        return max(sent - covered for sent, covered in pairs)

    def hear(self, message: Event | Snippet) -> None:
        if isinstance(message, Event) and message.kind != GAP:
            self._online |= message.kind == ONLINE
            self.announced_clips += message.has_clip
            self.open_actions.discard(message.id)
            if message.kind == STARTED:
                self.open_actions.add(message.id)
            return
        length = message.end_seconds - message.start_seconds
        reason = "analysed" if isinstance(message, Snippet) else message.reason
        self.seconds_by_fate[reason] += length
        if reason == "the camera was offline":
            self._covered.append(0.0)
        else:
            self._covered[-1] += length
        if reason == "analysed" and self._back_at and self._online:
            self.recoveries.append(time.monotonic() - self._back_at)
            self._back_at = None
        self.holes += abs(message.start_seconds - self._position_seconds) > 1e-3
        self._position_seconds = message.end_seconds
        self._progress.set()

    def _serve(self) -> None:
        back_at = 0.0
        with self._listener, av.open(str(self._clip)) as clip:
            template = clip.streams.video[0]
            frames = [bytes(packet) for packet in clip.demux(template) if packet.size]
            while not self._stop.is_set():
                with self._listener.accept()[0] as connection, suppress(OSError, av.FFmpegError):
                    connection.recv(65536)
                    if time.monotonic() < back_at:
                        continue
                    self._back_at, self._online = back_at, False
                    self._send(connection, template, frames)
                    if self._random.random() < 0.1:  # stall until the server gives up
                        connection.recv(1)
                back_at = time.monotonic() + self._random.uniform(0, 3)

    def _send(
        self, connection: socket.socket, template: av.VideoStream, frames: list[bytes]
    ) -> None:
        self.sent.append(0.0)
        seconds = (
            math.inf if self._steady else self._random.expovariate(1 / MEAN_CONNECTION_SECONDS)
        )
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        output = SimpleNamespace(write=lambda data: connection.sendall(data) or len(data))
        options = {"flush_packets": "1", "omit_video_pes_length": "0"}
        with av.open(output, "w", "mpegts", options=options) as container:
            track = container.add_stream_from_template(template)
            for index in itertools.count():
                if index > 2 * KEYFRAME_INTERVAL and (index > seconds * FPS or self._stop.is_set()):
                    break
                data = frames[index % len(frames)]
                if index > KEYFRAME_INTERVAL and self._random.random() < CORRUPT_SHARE:
                    self.corrupt_packets += 1
                    half = len(data) // 2
                    data = data[:half] + self._random.randbytes(half)
                packet = av.Packet(data)
                packet.stream, packet.time_base = track, Fraction(1, FPS)
                packet.pts = packet.dts = index
                packet.is_keyframe = index % KEYFRAME_INTERVAL == 0
                container.mux(packet)
                self.sent[-1] += 1 / FPS
                self._progress.clear()
                if self.shortfall_seconds > LEAD_SECONDS:
                    self._progress.wait(0.5)

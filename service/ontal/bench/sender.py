"""One process of the load generator. Nothing here may import torch."""

import asyncio
import gc
import itertools
import math
import random
import signal
import time
from array import array
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from ontal.bench.feeds import Feed
from ontal.bench.scene import KEYFRAME_SECONDS
from ontal_client import GAP, AsyncClient, Event, OntalError, Snippet, StreamConfig
from ontal_client.v1 import ontal_pb2 as pb

SERVER_STAGES = ("decode", "queue", "backbone", "head", "store")
STAGES = ("send", "lookahead", *SERVER_STAGES, "transport")
COLUMNS = ("due", "total", *STAGES)
HEARTBEAT_SECONDS = 0.02
CLOSING_SECONDS = 30.0


@dataclass(frozen=True)
class Load:
    """What every stream of a trial does."""

    connect: Callable[[], AsyncClient]
    model: str
    stride_seconds: float
    feed: Feed
    warm_up_seconds: float
    seconds: float
    patience_seconds: float  # after the measured time, for decisions that are still to come


@dataclass
class Tally:
    """What one process saw of the snippets that were due in the measured time."""

    expected: int = 0
    events: int = 0
    timings: "array[float]" = field(default_factory=lambda: array("d"))  # rows of COLUMNS
    lateness: list[float] = field(default_factory=list)  # of this process's own heartbeat
    failure: tuple[object, str] | None = None  # the first failed push's status and message


def run_sender(parent: Connection, load: Load, ids: dict[int, str]) -> None:
    """Open the streams and say whether one failed, hear when to start, and send back a Tally.
    The load goes on until the parent's next message, since other processes may still measure."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    with suppress(EOFError, ConnectionError):
        asyncio.run(_Sender(load).run(parent, ids))


class _Sender:
    def __init__(self, load: Load) -> None:
        self.load, self.tally = load, Tally()
        self.start_at: float | None = None  # on the monotonic clock, which processes share
        self.has_started = asyncio.Event()

    @property
    def window(self) -> tuple[float, float]:
        assert self.start_at is not None
        opens_at = self.start_at + self.load.warm_up_seconds
        return opens_at, opens_at + self.load.seconds

    async def run(self, parent: Connection, ids: dict[int, str]) -> None:
        async with self.load.connect() as client:
            cameras = [_Camera(self, number) for number in ids]
            pushes = [
                asyncio.create_task(camera.push(client, id))
                for camera, id in zip(cameras, ids.values(), strict=True)
            ]
            for camera in cameras:
                await camera.is_open.wait()
            gc.freeze()  # a full collection would hold up every stream
            parent.send(self.tally.failure)
            self.start_at = await asyncio.to_thread(parent.recv)
            self.has_started.set()
            if self.start_at is not None:
                self.tally.expected = sum(len(camera.choose_snippets()) for camera in cameras)
                await self._beat(cameras)
                await asyncio.to_thread(parent.send, self.tally)
                self.start_at = await asyncio.to_thread(parent.recv)
            await asyncio.wait(pushes, timeout=CLOSING_SECONDS)

    async def _beat(self, cameras: list["_Camera"]) -> None:
        """Until all is answered. A slow server cannot delay the beat, but a busy process does."""
        due, closes_at = self.window
        while due < closes_at:
            await asyncio.sleep(due - time.monotonic())
            now = time.monotonic()
            while due <= now:
                self.tally.lateness.append(now - due)
                due += HEARTBEAT_SECONDS
        deadline = closes_at + self.load.patience_seconds
        while any(camera.awaited for camera in cameras) and time.monotonic() < deadline:
            await asyncio.sleep(HEARTBEAT_SECONDS)
        for camera in cameras:
            camera.awaited = range(0)


class _Camera:
    def __init__(self, sender: _Sender, number: int) -> None:
        self._sender, self._load, self._feed = sender, sender.load, sender.load.feed
        # Cameras know nothing of each other, so their snippets and keyframes fall at random.
        spread = min(
            max(KEYFRAME_SECONDS, self._load.stride_seconds), self._load.warm_up_seconds / 2
        )
        self._delay = random.Random(number).uniform(0, spread)
        self._sent_at = array("d")
        self._measured = range(0)  # snippets, by the strides at which they end
        self.awaited = range(0)
        self.is_open = asyncio.Event()  # or has failed to open

    def choose_snippets(self) -> range:
        """Those that end in the measured time."""
        first, last = (
            math.ceil((at - self._zero()) / self._load.stride_seconds) for at in self._sender.window
        )
        self._measured = self.awaited = range(first, last)
        return self._measured

    async def push(self, client: AsyncClient, id: str) -> None:
        config, tally = StreamConfig(id=id, model=self._load.model), self._sender.tally
        try:
            async for output in client.push(config, self._paced(), live=True, snippets=True):
                if isinstance(output, Snippet):
                    self._note_decision(output, time.monotonic())
                else:
                    self._note_event(output)
        except OntalError as error:
            tally.failure = tally.failure or (error.code, str(error))
        finally:
            self.awaited = range(0)
            self.is_open.set()

    async def _paced(self) -> AsyncIterator[pb.PushRequest]:
        """The schedule is fixed: after a stall, all that fell due meanwhile is sent at once."""
        self.is_open.set()  # the client reads its input once the push is accepted
        await self._sender.has_started.wait()
        if self._sender.start_at is None:
            return
        if self._feed.format:
            yield pb.PushRequest(format=self._feed.format)
        zero = self._zero()
        for number in itertools.count():
            message = self._feed.message(number)
            await asyncio.sleep(zero + self._feed.due(number) - time.monotonic())
            if self._sender.start_at is None:
                return
            self._sent_at.append(time.monotonic())
            yield message

    def _note_decision(self, snippet: Snippet, received_at: float) -> None:
        if not self._reach(snippet.end_seconds):
            return
        sampled, completing = self._feed.last_sampled(snippet.end_seconds)
        completing = min(completing, len(self._sent_at) - 1)
        due, ready = (self._zero() + self._feed.due(number) for number in (sampled, completing))
        stages = [self._sent_at[completing] - ready, ready - due]
        for name in SERVER_STAGES:
            duration = getattr(snippet, name)
            stages.append(duration.seconds + duration.nanos / 1e9)
        total, opens_at = received_at - due, self._sender.window[0]
        self._sender.tally.timings.extend([due - opens_at, total, *stages, total - sum(stages)])

    def _note_event(self, event: Event) -> None:
        if event.kind == GAP:
            self._reach(event.end_seconds)
        elif self.awaited and self._strides(event.emitted_seconds) in self._measured:
            self._sender.tally.events += 1

    def _reach(self, seconds: float) -> bool:
        """Note that the server has come this far, and say whether an awaited snippet ends here."""
        strides, awaited = self._strides(seconds), self.awaited
        self.awaited = range(max(awaited.start, strides + 1), awaited.stop)
        return strides in awaited

    def _strides(self, seconds: float) -> int:
        return round(seconds / self._load.stride_seconds)

    def _zero(self) -> float:
        assert self._sender.start_at is not None
        return self._sender.start_at + self._delay

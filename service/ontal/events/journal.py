"""Takes events and checkpoints to the store, and only then on to their readers."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from google.protobuf.duration_pb2 import Duration

from ontal.errors import StoreDown
from ontal.events.cursors import stamp
from ontal.events.log import RETRY_SECONDS
from ontal.events.stores.interface import Commit, Lease, Store
from ontal.metrics import Metrics
from ontal_client.v1 import ontal_pb2 as pb

log = logging.getLogger(__name__)

STREAMS_PER_WRITE = 64

Message = pb.Event | pb.Snippet | pb.ResumePoint


def set_seconds(duration: Duration, seconds: float) -> None:
    """Without the checks of `FromNanoseconds`, since it runs for each stage of each snippet."""
    duration.seconds, duration.nanos = divmod(int(max(0, seconds) * 1e9), 1_000_000_000)


@dataclass(frozen=True)
class _Batch:
    commit: Commit
    messages: list[Message]
    since: float


class Writer:
    """One stream's way into the journal. Its messages come out in the order they went in."""

    def __init__(
        self,
        journal: "Journal",
        lease: Lease,
        deliver: Callable[[Message], None],
        on_lost: Callable[[], None],
    ) -> None:
        self.lease = lease
        self.settled = asyncio.Event()  # set while nothing waits
        self.settled.set()
        self._journal, self._deliver, self._on_lost = journal, deliver, on_lost
        self._messages: list[Message] = []
        self._checkpoint: bytes | None = None
        self._since = 0.0
        self._unstored_events = 0
        self._snippets_held_at: deque[float] = deque()
        self._serial = 0
        self._lost = False

    def write(self, messages: Sequence[Message], checkpoint: bytes) -> None:
        if self._lost:
            return
        if self._checkpoint is None:
            self._since = time.monotonic()
        self._checkpoint = checkpoint  # it takes the place of any that still waits
        self._unstored_events += sum(isinstance(message, pb.Event) for message in messages)
        self._hold(messages)
        self._journal.schedule(self)

    def pass_on(self, snippet: pb.Snippet) -> None:
        """A snippet is not stored. It may overtake a checkpoint, but no event or other snippet."""
        if self._lost:
            return
        if self._unstored_events or self._snippets_held_at:
            self._snippets_held_at.append(time.monotonic())
            self._hold([snippet])
        else:
            self._deliver(snippet)

    def take(self) -> _Batch:
        assert self._checkpoint is not None
        self._serial += 1
        events = [message for message in self._messages if isinstance(message, pb.Event)]
        commit = Commit(self.lease, self._serial, events, self._checkpoint)
        batch = _Batch(commit, self._messages, self._since)
        self._messages, self._checkpoint = [], None
        return batch

    def finish(self, batch: _Batch, position: int | None) -> None:
        messages = batch.messages
        if position is None or self._checkpoint is None:
            messages, self._messages, self._checkpoint = messages + self._messages, [], None
            self.settled.set()
        self._journal.count(-len(messages))
        if position is None:
            # No one has seen them, and the new owner starts from the checkpoint before them.
            unstored = sum(isinstance(message, pb.Event) for message in messages)
            log.warning(
                "%r was taken over; %d events are left to its new owner.", self.lease.name, unstored
            )
            self._lost = True
            return self._on_lost()
        for number, event in enumerate(batch.commit.events, 1):
            stamp(event, position + number)
        self._unstored_events -= len(batch.commit.events)
        for message in messages:
            if isinstance(message, pb.Snippet):
                set_seconds(message.store, time.monotonic() - self._snippets_held_at.popleft())
            self._deliver(message)
        return None

    @property
    def has_news(self) -> bool:
        return self._checkpoint is not None

    def _hold(self, messages: Sequence[Message]) -> None:
        self._messages += messages
        self._journal.count(len(messages))
        self.settled.clear()


class Journal:
    """What arrives during one write goes into the next, so streams share the cost of a sync."""

    def __init__(self, store: Store, capacity: int, metrics: Metrics) -> None:
        self._store, self._capacity, self._metrics = store, capacity, metrics
        self.waiting = 0  # messages
        self.problem = ""  # why they wait
        self.on_room: Callable[[], None] = lambda: None
        self._scheduled: dict[Writer, None] = {}
        self._woken = asyncio.Event()

    @property
    def is_full(self) -> bool:
        """The engine then stops, so that nothing ever has to be dropped."""
        return self.waiting >= self._capacity

    def count(self, change: int) -> None:
        was_full = self.is_full
        self.waiting += change
        if was_full and not self.is_full:
            self.on_room()

    def schedule(self, writer: Writer) -> None:
        self._scheduled[writer] = None
        self._woken.set()

    async def run(self) -> NoReturn:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while self._scheduled:
                writers = list(self._scheduled)[:STREAMS_PER_WRITE]
                for writer in writers:
                    del self._scheduled[writer]
                await self._write([writer for writer in writers if writer.has_news])

    async def _write(self, writers: Sequence[Writer]) -> None:
        batches = [writer.take() for writer in writers]
        positions = await self._commit([batch.commit for batch in batches])
        for writer, batch, position in zip(writers, batches, positions, strict=True):
            if batch.commit.events:
                self._metrics.stages["store"].observe(time.monotonic() - batch.since)
            writer.finish(batch, position)

    async def _commit(self, commits: Sequence[Commit]) -> list[int | None]:
        """A write that timed out may have happened, so each attempt is the very same."""
        while True:
            try:
                positions = await self._store.commit(commits)
            except StoreDown as error:
                if not self.problem:
                    log.error("Events wait in memory. %s", error)
                self.problem = str(error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self.problem = ""
                return positions

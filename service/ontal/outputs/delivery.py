"""Takes one receiver through the event log, in order, and never past an event that it lacks."""

import asyncio
import logging
import random
import time
from contextlib import aclosing, suppress

from ontal.errors import CursorExpired, LeaseLost, StoreDown
from ontal.events.log import EventLog
from ontal.events.stores.interface import Lease
from ontal.outputs.messages import Send, Sender, Undelivered
from ontal_client.v1 import ontal_pb2 as pb

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
# After a kill, about this much is delivered again.
SAVE_EVERY_SECONDS = 0.5


class Delivery:
    def __init__(
        self, name: str, sender: Sender, filter: pb.EventFilter, events: EventLog, first_cursor: str
    ) -> None:
        """A receiver that the store does not know begins at `first_cursor`."""
        self.name = name
        self.cursor: str | None = None  # None unless this server is the one that delivers
        self.problem = ""
        self.delivered = self.failures = self.expiries = 0
        self._sender, self._filter, self._events = sender, filter, events
        self._first_cursor = first_cursor
        self._backlog = 0
        self._oldest_stored_at: float | None = None
        self._retry_seconds = FIRST_RETRY_SECONDS

    @property
    def backlog(self) -> int:
        return max(0, self._backlog)

    @property
    def backlog_seconds(self) -> float:
        stored_at = self._oldest_stored_at
        return max(0.0, time.time() - stored_at) if stored_at and self.backlog else 0.0

    async def run(self, lease: Lease) -> None:
        saved = await self._events.saved_cursor(self.name)
        self.cursor = self._first_cursor if saved is None else saved
        tasks = [asyncio.create_task(each) for each in (self._keep_saving(lease), self._deliver())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            cursor = self.cursor
            await _cancel(*tasks)
            self.cursor = None
            with suppress(StoreDown, LeaseLost):
                await self._events.save_cursor(lease, cursor)

    async def _keep_saving(self, lease: Lease) -> None:
        saved = None
        while True:
            if (cursor := self.cursor) not in (saved, None):
                with suppress(StoreDown):
                    await self._events.save_cursor(lease, cursor or "")
                    saved = cursor
            await asyncio.sleep(SAVE_EVERY_SECONDS)

    async def _deliver(self) -> None:
        while True:
            self._backlog = 0
            counting = asyncio.create_task(self._count_backlog(self.cursor or ""))
            try:
                await self._keep_connected()
            except CursorExpired:
                log.error("%s has missed events that the log no longer keeps.", self.name)
                self.cursor, self.expiries = "", self.expiries + 1
            finally:
                await _cancel(counting)

    async def _count_backlog(self, cursor: str) -> None:
        """Reads ahead of the sender, which may be stuck."""
        async with aclosing(self._events.follow(cursor, self._filter)) as pages:
            async for page in pages:
                if page.events and not self.backlog:
                    self._oldest_stored_at = page.events[0].store_time.ToNanoseconds() / 1e9
                self._backlog += len(page.events)

    async def _keep_connected(self) -> None:
        while True:
            pause = 0.0
            try:
                await self._sender.connect(self._send_all)
            except Undelivered as error:
                if str(error) != self.problem:
                    log.warning("Events wait for %s: %s.", self.name, error)
                self.problem, pause = str(error), error.pause_seconds
            except CursorExpired:
                raise
            except Exception as error:  # with no text or trace, which could hold a secret
                self.problem = type(error).__name__
                log.error("Events wait for %s: the server failed (%s).", self.name, self.problem)
            self.failures += 1
            await asyncio.sleep(pause + self._retry_seconds * random.uniform(0.5, 1))
            self._retry_seconds = min(2 * self._retry_seconds, self._sender.longest_retry_seconds)

    async def _send_all(self, send: Send) -> None:
        if not self.problem:
            log.info("Delivering to %s.", self.name)
        async with aclosing(self._events.follow(self.cursor or "", self._filter)) as pages:
            async for page in pages:
                for event in page.events:
                    self._oldest_stored_at = event.store_time.ToNanoseconds() / 1e9
                    await send(event)
                    if self.problem:
                        log.info("%s receives events again.", self.name)
                    self.cursor, self.problem = event.cursor, ""
                    self.delivered, self._backlog = self.delivered + 1, self._backlog - 1
                    self._retry_seconds = FIRST_RETRY_SECONDS
                self.cursor = page.cursor


async def _cancel(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

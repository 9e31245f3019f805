"""Reading the event log: by pages, by following it, and with cursors that outlive the server."""

import asyncio
import heapq
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from ontal.errors import CursorExpired, LeaseLost, StoreDown
from ontal.events.cursors import LAST_POSITION, format_cursor, parse_cursor, position_at, stamp
from ontal.events.filters import Selection
from ontal.events.stores.interface import Lease, Store
from ontal_client.v1 import ontal_pb2 as pb

# However rare the filter, a page looks at no more events than this, which bounds its time.
SEARCHED_PER_PAGE = 2000
RETRY_SECONDS = 0.25


@dataclass(frozen=True)
class Page:
    events: list[pb.Event]
    cursor: str  # how far the log was searched, which may be past the last of `events`
    has_more: bool


class EventLog:
    """A cursor of "" stands before the oldest event that is kept."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def head(self) -> str:
        """The cursor from which only events yet to come are read."""
        return format_cursor((await self._store.scan(LAST_POSITION, 1)).head)

    async def read(
        self, cursor: str = "", filter: pb.EventFilter | None = None, limit: int = 100
    ) -> Page:
        selection = Selection(filter)
        indexes = selection.indexes()
        given = parse_cursor(cursor) if cursor else 0
        after = max(given, selection.first - 1)
        events: list[pb.Event] = []
        searched, wanted = 0, limit
        while True:
            size = max(1, min(wanted, SEARCHED_PER_PAGE - searched) // len(indexes))
            scans = [await self._store.scan(after, size, index) for index in indexes]
            floor, head = scans[-1].floor, scans[0].head
            if cursor and (after < floor or given > head):
                raise CursorExpired(
                    f"The cursor {cursor} has expired: the log no longer holds what followed it."
                )
            # Beyond the end of a full scan, that index has events that were not fetched.
            end = min(head, selection.last)
            reached = min([end, *(scan.rows[-1][0] for scan in scans if len(scan.rows) == size)])
            for position, data in heapq.merge(*(scan.rows for scan in scans)):
                if position <= reached and selection.matches(event := pb.Event.FromString(data)):
                    events.append(stamp(event, position))
                    if len(events) == limit:
                        reached = position
                        break
            after = max(after, reached, floor)
            searched += sum(len(scan.rows) for scan in scans)
            if reached == end or len(events) == limit or searched >= SEARCHED_PER_PAGE:
                return Page(events, format_cursor(min(after, head)), reached < end)
            wanted *= 4

    async def follow(
        self,
        cursor: str = "",
        filter: pb.EventFilter | None = None,
        limit: int = 100,
        stopping: asyncio.Future[bool] | None = None,
    ) -> AsyncGenerator[Page]:
        """A page whenever the log moves on, empty if nothing matched. It waits out a store that is
        down, and ends at the head of the log once the filter's `until` has passed or `stopping`
        is done."""
        last = Selection(filter).last
        while True:
            try:
                is_over = position_at(time.time()) > last or (stopping and stopping.done())
                page = await self.read(cursor, filter, limit)
                if page.cursor != cursor:
                    yield page
                cursor = page.cursor
                if not page.has_more:
                    if is_over or parse_cursor(cursor) >= last:
                        return
                    await self._store.wait(parse_cursor(cursor))
            except StoreDown:
                if is_over:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    async def saved_cursor(self, name: str) -> str | None:
        """What the holder of the lease of this name last saved."""
        cursor = (await self._store.records("cursors")).get(name)
        return None if cursor is None else cursor.decode()

    async def save_cursor(self, lease: Lease, cursor: str) -> None:
        if not await self._store.put("cursors", lease.name, cursor.encode(), lease=lease):
            raise LeaseLost(f"Another server has taken over {lease.name}.")

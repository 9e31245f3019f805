"""Keeps the log bounded, without letting a flood of gaps push actions out.

Events with no class (gaps, `offline` and `online`) are notices, and are counted apart. Too many are
merged rather than deleted, so that every cursor stays valid and no reader misses that video was
lost.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from ontal.errors import StoreDown
from ontal.events.cursors import position_at
from ontal.events.stores.interface import Revision, Store
from ontal_client.v1 import ontal_pb2 as pb

log = logging.getLogger(__name__)

TRIM_EVERY_SECONDS = 10.0
TRIMMED_AT_ONCE = 200
MERGED_AT_ONCE = 2000
# Each run keeps a gap of its own, so merging alone is no bound.
SPARE_NOTICES = 100_000
MERGED = "older gaps were merged"


class Retention:
    def __init__(self, store: Store, days: float, max_events: int) -> None:
        self._store, self._days, self._max_events = store, days, max_events
        self._merge_after = 0
        self._has_warned = False

    async def keep_trimming(self) -> NoReturn:
        while True:
            await asyncio.sleep(TRIM_EVERY_SECONDS)
            with suppress(StoreDown):
                await self.trim()

    async def trim(self) -> None:
        before = position_at(time.time() - self._days * 86_400)
        await self._delete(before, 2**53)
        await self._merge_notices()
        deleted = await self._delete(before, self._max_events) + await self._delete_notices()
        if deleted and not self._has_warned:
            self._has_warned = True
            log.warning("The log is full, so events go before their %g days are up.", self._days)

    async def _delete(self, before: int, keep: int) -> int:
        total = 0
        while deleted := await self._store.trim(before, keep, TRIMMED_AT_ONCE):
            total += deleted
        return total

    async def _merge_notices(self) -> None:
        """The oldest, until there are few enough. The newest half stay as they are."""
        while (count := await self._store.count_notices()) > self._max_events:
            size = min(MERGED_AT_ONCE, count - self._max_events // 2)
            rows = (await self._store.scan(self._merge_after, size, ("label", ""))).rows
            if revisions := list(merged(rows)):
                await self._store.revise(revisions)
            if len(rows) < size:
                self._merge_after = 0
                return
            if len(revisions) <= size // 10:  # these are as few as they will get
                if size < MERGED_AT_ONCE:
                    return
                self._merge_after = rows[-1][0]

    async def _delete_notices(self) -> int:
        total, most = 0, self._max_events + SPARE_NOTICES
        while (surplus := await self._store.count_notices() - most) > 0:
            scan = await self._store.scan(0, min(surplus, TRIMMED_AT_ONCE), ("label", ""))
            total += await self._delete(max((at + 1 for at, _ in scan.rows), default=0), 2**53)
        return total


def merged(rows: list[tuple[int, bytes]]) -> Iterator[Revision]:
    """Each run's last gap takes in the notices before it. Whoever misses those still reads it."""
    runs: dict[tuple[str, str], list[tuple[int, bytes, pb.Event]]] = defaultdict(list)
    for position, data in rows:
        event = pb.Event.FromString(data)
        runs[event.stream, event.run].append((position, data, event))
    for notices in runs.values():
        gaps = [index for index, each in enumerate(notices) if each[2].kind == pb.EVENT_KIND_GAP]
        if not gaps or gaps[-1] == 0:
            continue
        yield from (Revision(position, data, None) for position, data, _ in notices[: gaps[-1]])
        first, (position, data, last) = notices[gaps[0]][2], notices[gaps[-1]]
        last.reason, last.start_seconds = MERGED, first.start_seconds
        last.start_time.FromNanoseconds(first.start_time.ToNanoseconds())
        if first.HasField("source_start_seconds"):
            last.source_start_seconds = first.source_start_seconds
        else:
            last.ClearField("source_start_seconds")
        yield Revision(position, data, last.SerializeToString())

"""Keeps this server's leases alive. Since it speaks to the store every second, it also knows
whether the store is up."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from ontal.errors import LeaseLost, StoreDown
from ontal.events.stores.interface import Lease, Standing, Store

log = logging.getLogger(__name__)

RENEWALS_PER_LEASE = 5


@dataclass(frozen=True)
class _Holder:
    on_end: Callable[[Standing], object]
    note: Callable[[], bytes]


class Leases:
    def __init__(self, store: Store, seconds: float) -> None:
        self._store = store
        self.seconds = seconds
        self.interval_seconds = seconds / RENEWALS_PER_LEASE
        self.problem = ""  # why the store cannot be reached
        self.failed_at = -math.inf
        self._held: dict[Lease, _Holder] = {}
        self._renewing = asyncio.Lock()

    @property
    def may_take_over(self) -> bool:
        """An outage expires every lease, and their holders need time to renew them."""
        return not self.problem and time.monotonic() - self.failed_at > self.seconds

    async def acquire(
        self,
        name: str,
        on_end: Callable[[Standing], object],
        note: Callable[[], bytes] = bytes,
        *,
        force: bool = False,
    ) -> Lease | None:
        """The lease is renewed until it is released. `on_end` hears if it is lost or recalled."""
        if lease := await self._store.acquire(name, self.seconds, force=force):
            self._held[lease] = _Holder(on_end, note)
        return lease

    async def release(self, lease: Lease, *, unfinished: bool = False) -> None:
        """An unfinished lease stays on record as expired, for whoever takes up its work."""
        self._held.pop(lease, None)
        with suppress(StoreDown):  # it expires by itself
            if unfinished:
                async with self._renewing:  # or a renewal under way would bring it back
                    await self._store.renew({lease: b""}, 0)
            else:
                await self._store.release(lease)

    async def renew(self, *only: Lease) -> None:
        async with self._renewing:
            held = {lease: self._held[lease] for lease in only or self._held if lease in self._held}
            notes = {lease: holder.note() for lease, holder in held.items()}
            standings = await self._store.renew(notes, self.seconds)
        for (lease, holder), standing in zip(held.items(), standings, strict=True):
            if standing != "held" and lease in self._held:
                holder.on_end(standing)

    async def keep_renewing(self) -> NoReturn:
        while True:
            await asyncio.sleep(self.interval_seconds)
            try:
                await self.renew()
            except StoreDown as error:
                if not self.problem:
                    log.error("%s", error)
                self.problem, self.failed_at = str(error), time.monotonic()
            else:
                if self.problem:
                    log.info("The event store is back.")
                self.problem = ""

    async def run_alone(self, name: str, work: Callable[[Lease], Awaitable[object]]) -> NoReturn:
        """Run `work` on one server of all that call this. It is cancelled if the lease is lost,
        and started again after that, after StoreDown, and if it returns."""
        while True:
            with suppress(StoreDown, LeaseLost):
                await self._run_once(name, work)
            await asyncio.sleep(self.interval_seconds)

    async def _run_once(self, name: str, work: Callable[[Lease], Awaitable[object]]) -> None:
        ended = asyncio.Event()
        if not (lease := await self.acquire(name, lambda _: ended.set())):
            return
        working = asyncio.ensure_future(work(lease))
        tasks = working, asyncio.ensure_future(ended.wait())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.release(lease)
        if not working.cancelled():
            working.result()

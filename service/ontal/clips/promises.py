"""The clips that events have announced and that are not stored, so that each absence has a reason.

Those still to be cut are noted in the event store, where they outlive a server that is killed.
"""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from pydantic import BaseModel

from ontal.errors import StoreDown
from ontal.events.stores.interface import Store

TABLE = "uncut"
NOTE_PAUSE_SECONDS = 0.25
REMEMBERED_FAILURES = 1000


class _Note(BaseModel):
    time: float
    ids: set[str]


class Promises:
    def __init__(self, store: Store, worker: str) -> None:
        self._store, self._worker = store, worker
        self.failures: dict[str, str] = {}
        self._uncut: set[str] = set()
        self._changed = asyncio.Event()

    def make(self, id: str) -> None:
        self._uncut.add(id)
        self._changed.set()

    def settle(self, id: str, failure: str = "") -> None:
        self._uncut.discard(id)
        self._changed.set()
        if failure:
            self.failures[id] = failure
        if len(self.failures) > REMEMBERED_FAILURES:
            del self.failures[next(iter(self.failures))]

    async def explain(self, id: str) -> str:
        """Why this clip is not in the storage."""
        if id in self.failures:
            return f"The clip {id} could not be made. {self.failures[id]}"
        workers = [self._worker] if id in self._uncut else []
        with suppress(StoreDown):
            workers = workers or [name for name, n in (await self._notes()).items() if id in n.ids]
            if workers and not await self._is_running(workers[0]):
                return f"The clip {id} is lost: its server ended before it could be cut."
        if workers:
            return f"The clip {id} is not cut yet; ask again, or wait for it."
        return f"There is no clip {id[:200]!r}; it may have been deleted to keep to the quota."

    async def keep_noting(self, retention_days: float) -> NoReturn:
        with suppress(StoreDown):
            for worker, note in (await self._notes()).items():
                if time.time() - note.time > retention_days * 86_400:  # its events have gone
                    await self._store.delete(TABLE, worker)
        while True:
            await self._changed.wait()
            await self.note()
            await asyncio.sleep(NOTE_PAUSE_SECONDS)

    async def note(self) -> None:
        if not self._changed.is_set():
            return
        self._changed.clear()
        try:
            if self._uncut:
                note = _Note(time=time.time(), ids=self._uncut)
                await self._store.put(TABLE, self._worker, note.model_dump_json().encode())
            else:
                await self._store.delete(TABLE, self._worker)
        except StoreDown:
            self._changed.set()

    async def _notes(self) -> dict[str, _Note]:
        records = await self._store.records(TABLE)
        return {worker: _Note.model_validate_json(note) for worker, note in records.items()}

    async def _is_running(self, worker: str) -> bool:
        return worker == self._worker or any(
            lease.name.endswith(f"/{worker}") and lease.seconds_left > 0
            for lease in await self._store.leases()
        )

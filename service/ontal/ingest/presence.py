"""The lease on which a server shows its room to the others."""

import hashlib
from collections.abc import Iterable

from ontal.events.stores.interface import Lease, Standing
from ontal.ingest.placement import WORKER_PREFIX, WorkerNote
from ontal.ingest.streams import Streams


class Presence:
    def __init__(self, streams: Streams, listed_cameras: Iterable[str]) -> None:
        self._streams, self._pipeline = streams, streams.pipeline
        settings = self._pipeline.settings
        alike = repr([settings.model, settings.actions, sorted(listed_cameras)])
        self._group = hashlib.sha256(alike.encode()).hexdigest()
        self._lease: Lease | None = None
        self._standing: Standing = "lost"

    def note(self) -> WorkerNote:
        capacity = self._pipeline.settings.max_streams
        overloaded = self._streams.is_overloaded
        return WorkerNote(capacity=capacity, overloaded=overloaded, group=self._group)

    async def join(self) -> None:
        """At first, and again after the others have given this server up for dead."""
        if self._standing == "held":
            return
        await self.leave()
        leases, name = self._pipeline.leases, WORKER_PREFIX + self._pipeline.worker
        self._lease = await leases.acquire(name, self._hear, self._dump_note, force=True)
        assert self._lease
        self._standing = "held"
        await leases.renew(self._lease)

    async def leave(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            await self._pipeline.leases.release(lease)

    def _hear(self, standing: Standing) -> None:
        self._standing = standing

    def _dump_note(self) -> bytes:
        return b"" if self._streams.is_draining else self.note().model_dump_json().encode()

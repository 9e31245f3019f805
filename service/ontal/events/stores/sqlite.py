"""The embedded store."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from ontal.events.cursors import position_at
from ontal.events.filters import Index
from ontal.events.stores.interface import (
    RELEASED_CHECKPOINT_SECONDS,
    Commit,
    Lease,
    LeaseState,
    Revision,
    Scan,
    Standing,
    Store,
)
from ontal.events.stores.sqlite_file import SqliteFile

# Only the events of another server on the same file have to wait for this.
POLL_SECONDS = 0.25


class SqliteStore(Store):
    def __init__(self, path: Path | None, sync: bool) -> None:
        self._file = SqliteFile(path, sync)
        self._written = 0
        self._wrote = asyncio.Event()

    async def commit(self, commits: Sequence[Commit]) -> list[int | None]:
        positions = await self._file.write(lambda db: [_commit(db, each) for each in commits])
        for commit, position in zip(commits, positions, strict=True):
            if commit.events and position is not None:
                self._written = position + len(commit.events)
                self._wrote.set()
        return positions

    async def scan(
        self, after: int, limit: int, index: Index | None = None, *, backwards: bool = False
    ) -> Scan:
        where, key = (f"{index[0]} = ? AND", [index[1]]) if index else ("", [])
        way = "<= ? ORDER BY 1 DESC" if backwards else "> ? ORDER BY 1"
        query = f"SELECT position, event FROM events WHERE {where} position {way} LIMIT ?"
        return await self._file.read(
            lambda db: Scan(
                db.execute(query, [*key, after, limit]).fetchall(),
                *db.execute("SELECT floor, head FROM log").fetchone(),
            )
        )

    async def wait(self, after: int) -> None:
        if self._written <= after:
            self._wrote.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wrote.wait()

    async def trim(self, before: int, keep: int, limit: int) -> int:
        def work(db: Connection) -> int:
            db.execute("DELETE FROM checkpoints WHERE expires < ?", [time.time()])
            [count] = db.execute("SELECT actions FROM log").fetchone()
            floor = actions = notices = 0
            query = "SELECT position, label FROM events ORDER BY 1 LIMIT ?"
            for position, label in db.execute(query, [limit]).fetchall():
                if position >= before and count - actions <= keep:
                    break
                floor, actions, notices = position, actions + bool(label), notices + (not label)
            if floor:
                db.execute("DELETE FROM events WHERE position <= ?", [floor])
                db.execute("UPDATE log SET floor = ?", [floor])
                _count(db, -actions, -notices)
            return actions + notices

        return await self._file.write(work)

    async def count_notices(self) -> int:
        return await self._file.read(lambda db: db.execute("SELECT notices FROM log").fetchone()[0])

    async def revise(self, revisions: Sequence[Revision]) -> None:
        def work(db: Connection) -> None:
            query = "SELECT 1 FROM events WHERE position = ? AND event = ?"
            if all(db.execute(query, [each.position, each.old]).fetchone() for each in revisions):
                changed = [(each.new, each.position) for each in revisions if each.new]
                deleted = [(each.position,) for each in revisions if not each.new]
                db.executemany("UPDATE events SET event = ? WHERE position = ?", changed)
                db.executemany("DELETE FROM events WHERE position = ?", deleted)
                _count(db, 0, -len(deleted))

        await self._file.write(work)

    async def checkpoint(self, name: str) -> bytes | None:
        query = "SELECT checkpoint FROM checkpoints WHERE name = ?"
        row = await self._file.read(lambda db: db.execute(query, [name]).fetchone())
        return row[0] if row else None

    async def acquire(self, name: str, seconds: float, *, force: bool = False) -> Lease | None:
        def work(db: Connection) -> Lease | None:
            now = time.time()
            held = db.execute("SELECT 1 FROM leases WHERE name = ? AND expires > ?", [name, now])
            if held.fetchone() and not force:
                return None
            db.execute("UPDATE log SET fence = fence + 1")
            [fence] = db.execute("SELECT fence FROM log").fetchone()
            row = name, fence, now + seconds
            db.execute("REPLACE INTO leases (name, fence, expires) VALUES (?, ?, ?)", row)
            db.execute("UPDATE checkpoints SET expires = NULL WHERE name = ?", [name])
            return Lease(name, fence)

        return await self._file.write(work)

    async def renew(self, notes: Mapping[Lease, bytes], seconds: float) -> list[Standing]:
        def renew_one(db: Connection, lease: Lease) -> Standing:
            if not (state := _state(db, lease)):
                return "lost"
            row = time.time() + seconds, notes[lease], lease.name
            db.execute("UPDATE leases SET expires = ?, note = ? WHERE name = ?", row)
            return "recalled" if state[0] else "held"

        return await self._file.write(lambda db: [renew_one(db, lease) for lease in notes])

    async def release(self, lease: Lease) -> None:
        def work(db: Connection) -> None:
            if _state(db, lease):
                db.execute("DELETE FROM leases WHERE name = ?", [lease.name])
                row = time.time() + RELEASED_CHECKPOINT_SECONDS, lease.name
                db.execute("UPDATE checkpoints SET expires = ? WHERE name = ?", row)

        await self._file.write(work)

    async def recall(self, name: str) -> None:
        query = "UPDATE leases SET recalled = 1 WHERE name = ?"
        await self._file.write(lambda db: db.execute(query, [name]).rowcount)

    async def leases(self) -> list[LeaseState]:
        query = "SELECT name, expires - ?, note FROM leases"
        return await self._file.read(
            lambda db: [LeaseState(*row) for row in db.execute(query, [time.time()])]
        )

    async def put(
        self, table: str, key: str, value: bytes, *, lease: Lease | None = None, new: bool = False
    ) -> bool:
        def work(db: Connection) -> bool:
            if lease and not _state(db, lease):
                return False
            query = f"INSERT OR {'IGNORE' if new else 'REPLACE'} INTO records VALUES (?, ?, ?)"
            return db.execute(query, [table, key, value]).rowcount > 0

        return await self._file.write(work)

    async def records(self, table: str) -> dict[str, bytes]:
        query = "SELECT key, value FROM records WHERE kind = ?"
        return await self._file.read(lambda db: dict(db.execute(query, [table])))

    async def delete(self, table: str, key: str) -> bool:
        query = "DELETE FROM records WHERE kind = ? AND key = ?"
        return await self._file.write(lambda db: db.execute(query, [table, key]).rowcount > 0)

    async def close(self) -> None:
        self._file.close()


def _state(db: Connection, lease: Lease) -> tuple[int, int, int] | None:
    """None if the lease was lost."""
    query = "SELECT recalled, serial, position FROM leases WHERE name = ? AND fence = ?"
    return db.execute(query, [lease.name, lease.fence]).fetchone()


def _count(db: Connection, actions: int, notices: int) -> None:
    db.execute("UPDATE log SET actions = actions + ?, notices = notices + ?", [actions, notices])


def _commit(db: Connection, commit: Commit) -> int | None:
    if not (state := _state(db, commit.lease)):
        return None
    _, serial, position = state
    if serial >= commit.serial:
        return position
    name, [position] = commit.lease.name, db.execute("SELECT head FROM log").fetchone()
    if count := len(commit.events):
        position = max(position, position_at(time.time()) - 1)
        rows = (
            (position + number, event.stream, event.label, event.SerializeToString())
            for number, event in enumerate(commit.events, 1)
        )
        db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
        db.execute("UPDATE log SET head = ?", [position + count])
        actions = sum(bool(event.label) for event in commit.events)
        _count(db, actions, count - actions)
    db.execute(
        "INSERT INTO checkpoints VALUES (:name, NULL, :value) "
        "ON CONFLICT (name) DO UPDATE SET checkpoint = :value",
        {"name": name, "value": commit.checkpoint},
    )
    row = commit.serial, position, name
    db.execute("UPDATE leases SET serial = ?, position = ? WHERE name = ?", row)
    return position

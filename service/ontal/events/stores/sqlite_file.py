"""Opens a SQLite database, and runs each transaction on a connection's own thread."""

import asyncio
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from ontal.errors import NotReady, StoreDown
from ontal.events.cursors import position_at
from ontal.events.stores.interface import FORMAT_VERSION

Value = TypeVar("Value")

BUSY_SECONDS = 2.0
SYNC_SECONDS = 1.0
# Emptying the write-ahead log holds up a write, so it is done seldom.
WAL_PAGES = 16_000
SCHEMA = """
CREATE TABLE log (floor INTEGER, head INTEGER, actions INTEGER, notices INTEGER, fence INTEGER);
CREATE TABLE events (position INTEGER PRIMARY KEY, stream TEXT, label TEXT, event BLOB);
CREATE INDEX events_by_stream ON events (stream);
CREATE INDEX events_by_label ON events (label);
CREATE TABLE leases (
    name TEXT PRIMARY KEY, fence INTEGER, expires REAL, note BLOB DEFAULT x'',
    recalled INTEGER DEFAULT 0, serial INTEGER DEFAULT 0, position INTEGER);
CREATE TABLE checkpoints (name TEXT PRIMARY KEY, expires REAL, checkpoint BLOB);
CREATE INDEX checkpoints_by_expiry ON checkpoints (expires);
CREATE TABLE records (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key))
"""


class SqliteFile:
    """Readers have a connection of their own, so that a search never holds up an event."""

    def __init__(self, path: Path | None, sync: bool) -> None:
        self._resources = ExitStack()
        try:
            self._open(path, sync)
        except (OSError, sqlite3.Error, NotReady) as error:
            self.close()
            reason = error.strerror if isinstance(error, OSError) else error
            raise NotReady(f"Cannot keep events in {path}: {reason}.") from None

    async def read(self, work: Callable[[sqlite3.Connection], Value]) -> Value:
        return await self._run(*self._reader, "BEGIN", work)

    async def write(self, work: Callable[[sqlite3.Connection], Value]) -> Value:
        return await self._run(*self._writer, "BEGIN IMMEDIATE", work)

    def close(self) -> None:
        self._resources.close()

    def _open(self, path: Path | None, sync: bool) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)  # it holds the cameras' passwords
        db, _ = self._writer = self._reader = self._connect(path)
        with db:
            db.execute("BEGIN IMMEDIATE")
            _create_or_check(db)
        if path:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            db.execute(f"PRAGMA wal_autocheckpoint = {WAL_PAGES}")
            if not sync:
                self._keep_syncing(Path(f"{path.resolve()}-wal"))
            self._reader = self._connect(path)
            self._expire_leases_if_alone(db, path)

    def _connect(self, path: Path | None) -> tuple[sqlite3.Connection, ThreadPoolExecutor]:
        db = sqlite3.connect(
            path or ":memory:", BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._resources.callback(db.close)
        db.execute("PRAGMA cache_size = -500")  # kilobytes; the kernel has the same pages
        return db, self._resources.enter_context(ThreadPoolExecutor(1, "ontal-sqlite"))

    def _keep_syncing(self, wal: Path) -> None:
        """SQLite itself would leave a quiet log's last writes to the kernel for half a minute."""

        def sync() -> None:
            while not closing.wait(SYNC_SECONDS):
                with suppress(OSError), wal.open("rb") as file:  # the next write reports it
                    os.fsync(file.fileno())

        closing = threading.Event()
        threading.Thread(target=sync, name="ontal-sqlite-sync", daemon=True).start()
        self._resources.callback(closing.set)

    def _expire_leases_if_alone(self, db: sqlite3.Connection, path: Path) -> None:
        """After a crash there is no need to wait for the leases of a server that is gone."""
        lock = os.open(f"{path}-servers", os.O_CREAT | os.O_RDWR, 0o600)
        self._resources.callback(os.close, lock)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            db.execute("UPDATE leases SET expires = min(expires, ?)", [time.time()])
        fcntl.flock(lock, fcntl.LOCK_SH)

    @staticmethod
    async def _run(
        db: sqlite3.Connection,
        thread: ThreadPoolExecutor,
        begin: str,
        work: Callable[[sqlite3.Connection], Value],
    ) -> Value:
        def transaction() -> Value:
            with db:
                db.execute(begin)
                return work(db)

        try:
            return await asyncio.get_running_loop().run_in_executor(thread, transaction)
        except sqlite3.DatabaseError as error:
            raise StoreDown(f"The event store is down: {error}.") from None


def _create_or_check(db: sqlite3.Connection) -> None:
    [version] = db.execute("PRAGMA user_version").fetchone()
    if version not in (0, FORMAT_VERSION):
        age = "a newer" if version > FORMAT_VERSION else "an older"
        raise NotReady(f"{age} version of ontal wrote it")
    if version:
        return
    if db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise NotReady("it is another program's database")
    for statement in SCHEMA.split(";"):
        db.execute(statement)
    now = position_at(time.time())
    db.execute("INSERT INTO log VALUES (?, ?, 0, 0, 0)", [now, now])
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

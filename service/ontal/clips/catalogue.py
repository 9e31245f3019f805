"""What a server knows of the stored clips, in a temporary database so that memory stays flat.

SQLite unlinks that file as it opens it. Calls must not overlap.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable

from ontal.clips.folder import PARTIAL, RECORD
from ontal_client.v1.clips_pb2 import Clip, ListClipsRequest, ListClipsResponse

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 100, 1000
SCHEMA = """
PRAGMA cache_size = -500;
PRAGMA journal_mode = OFF;
CREATE TABLE listing (name TEXT, size INTEGER);
CREATE TABLE files (
    name TEXT PRIMARY KEY, size INTEGER, known_since REAL,
    id TEXT AS (substr(name, 1, instr(name || '.', '.') - 1))) WITHOUT ROWID;
CREATE INDEX files_by_id ON files (id);
CREATE TABLE clips (id TEXT UNIQUE, age TEXT, stream TEXT, label TEXT, score REAL, record BLOB);
CREATE INDEX clips_by_age ON clips (age, stream, label, score);
"""


class Catalogue:
    def __init__(self) -> None:
        self.file_count = self.used_bytes = 0
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.executescript(SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add_file(self, name: str, size: int) -> None:
        row = name, size, time.monotonic()
        if self._db.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", row).rowcount:
            self.used_bytes += size

    def remove_file(self, name: str) -> None:
        deleted = self._db.execute("DELETE FROM files WHERE name = ? RETURNING size", [name])
        self.used_bytes -= sum(size for [size] in deleted)

    def add_clip(self, clip: Clip) -> None:
        age = f"{clip.create_time.ToNanoseconds():020}{clip.id}"  # also a page token
        row = clip.id, age, clip.stream, clip.label, clip.score, clip.SerializeToString()
        self._db.execute("REPLACE INTO clips VALUES (?, ?, ?, ?, ?, ?)", row)

    def remove_clip(self, id: str) -> None:
        self._db.execute("DELETE FROM clips WHERE id = ?", [id])

    def match(
        self, listing: Iterable[tuple[str, int | None]], size_of: Callable[[str], int | None]
    ) -> None:
        """Forget what is not listed, and add the files that are new."""
        db = self._db
        db.execute("DELETE FROM listing")
        db.executemany("INSERT INTO listing VALUES (?, ?)", listing)
        db.execute("DELETE FROM files WHERE name NOT IN (SELECT name FROM listing)")
        db.execute(f"DELETE FROM clips WHERE id || '.{RECORD}' NOT IN (SELECT name FROM files)")
        new = db.execute("SELECT * FROM listing WHERE name NOT IN (SELECT name FROM files)")
        for name, size in new:
            self.add_file(name, size or size_of(name) or 0)
        totals = db.execute("SELECT count(*), coalesce(sum(size), 0) FROM files")
        self.file_count, self.used_bytes = totals.fetchone()

    def unread_records(self, after: str, limit: int) -> list[str]:
        return self._column(
            f"SELECT name FROM files WHERE name > ? AND name = id || '.{RECORD}' "
            "AND id NOT IN (SELECT id FROM clips) ORDER BY name LIMIT ?",
            *(after, limit),
        )

    def orphans(self, seconds: float) -> list[str]:
        """Files that have been known for this long, and are no part of a whole clip."""
        return self._column(
            "SELECT name FROM files WHERE known_since < ? "
            f"AND (name LIKE '%.{PARTIAL}' OR id NOT IN (SELECT id FROM clips))",
            time.monotonic() - seconds,
        )

    def oldest(self, except_id: str) -> str | None:
        found = self._column("SELECT id FROM clips WHERE id != ? ORDER BY age LIMIT 1", except_id)
        return found[0] if found else None

    def sizes(self, id: str) -> dict[str, int]:
        return dict(self._db.execute("SELECT name, size FROM files WHERE id = ?", [id]))

    def page(self, request: ListClipsRequest) -> ListClipsResponse:
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        rows = self._db.execute(
            "SELECT age, record FROM clips WHERE age < :token AND score >= :score "
            "AND (:streams = '[]' OR stream IN (SELECT value FROM json_each(:streams))) "
            "AND (:classes = '[]' OR label IN (SELECT value FROM json_each(:classes))) "
            "ORDER BY age DESC LIMIT :size + 1",
            {
                "token": request.page_token or "newer than any",
                "score": request.min_score,
                "streams": json.dumps(list(request.streams)),
                "classes": json.dumps(list(request.classes)),
                "size": size,
            },
        ).fetchall()
        return ListClipsResponse(
            clips=[Clip.FromString(record) for _, record in rows[:size]],
            next_page_token=rows[size - 1][0] if len(rows) > size else "",
        )

    def _column(self, query: str, *values: object) -> list[str]:
        return [value for [value] in self._db.execute(query, values)]

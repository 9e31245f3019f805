"""Clips in a folder or behind an fsspec URL, within a quota. Its calls block.

A clip is ID.mp4 and its record ID.json, which is written last and deleted first. Files never
change, so several workers can share the place with no lock between them.
"""

import errno
import os
import re
import shutil
import threading
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem
from google.protobuf import json_format

from ontal_client.v1.clips_pb2 import Clip
from ontal_models.errors import InputError
from ontal_models.video.urls import redact

FOLDER = "clips-v1"  # the version of the format, and the only place where anything is deleted
RECORD, ORIGINAL, BROWSER, THUMBNAIL = "json", "mp4", "browser.mp4", "jpg"
ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
# Left free on a local disk, which the event log may share.
RESERVE_BYTES = 1_000_000_000
RESCAN_SECONDS = 5.0
# Freed beyond the need, so that a full store is not sorted for every clip.
SPARE_SHARE = 0.01
# Files with no record for this long were left by a worker that died.
ORPHAN_SECONDS = 3600.0


class Storage:
    def __init__(self, location: str, quota_bytes: float) -> None:
        try:
            self._files, root = fsspec.url_to_fs(location, use_listings_cache=False)
            self._folder = f"{root.rstrip('/')}/{FOLDER}"
            self._files.makedirs(self._folder, exist_ok=True)
        except (ImportError, ValueError) as error:
            protocol = location.partition("://")[0][:40]
            cause = error if isinstance(error, ImportError) else "fsspec does not know it"
            raise InputError(f"Clips cannot be kept in {protocol}://: {cause}.") from None
        except Exception as error:
            where = redact(location)
            raise InputError(f"Clips cannot be kept in {where} ({describe(error)}).") from None
        self.used_bytes = 0
        self._quota_bytes = quota_bytes
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._sizes: dict[str, int] = {}  # by file name
        self._records: dict[str, Clip] = {}  # by id
        self._unrecorded_since: dict[str, float] = {}
        self._scanned_at = float("-inf")
        self._lock = threading.Lock()

    def record(self, id: str) -> Clip | None:
        if not ID.fullmatch(id):
            return None
        try:
            return _parse(self._files.cat_file(self._path(f"{id}.{RECORD}")))
        except FileNotFoundError:
            return None

    def records(self) -> list[Clip]:
        with self._lock:
            self._scan()
            return list(self._records.values())

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(self._files.size(self._path(name)))
        return None

    def read(self, name: str, start: int, end: int) -> bytes:
        return bytes(self._files.cat_file(self._path(name), start, end))

    def fetch(self, name: str, path: Path) -> None:
        self._files.get_file(self._path(name), str(path))

    def add(self, clip: Clip, video: Path) -> None:
        if self.record(clip.id):  # cut before a restart, from a fuller ring
            return
        record = video.with_suffix(f".{RECORD}")
        record.write_text(json_format.MessageToJson(clip, preserving_proto_field_name=True))
        self.add_files(clip.id, {ORIGINAL: video, RECORD: record})
        with self._lock:
            self._records[clip.id] = clip

    def add_files(self, id: str, paths: dict[str, Path]) -> None:
        sizes = {f"{id}.{suffix}": path.stat().st_size for suffix, path in paths.items()}
        with self._lock:
            self._make_room(id, sum(sizes.values()))
            self._sizes |= sizes
            self.used_bytes += sum(sizes.values())
        try:
            for suffix, path in paths.items():
                self._put(path, f"{id}.{suffix}")
        except Exception:
            with self._lock, suppress(Exception):
                self._delete(list(sizes))
            raise

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def _put(self, path: Path, name: str) -> None:
        if not self._is_local:  # an object appears whole or not at all
            self._files.put_file(str(path), self._path(name))
            return
        partial = Path(self._path(f"{name}.{uuid.uuid4().hex}.partial"))
        try:
            shutil.copyfile(path, partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(self._path(name))
        finally:
            partial.unlink(missing_ok=True)

    def _make_room(self, for_id: str, size: int) -> None:
        if self._is_local:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
        if time.monotonic() - self._scanned_at > RESCAN_SECONDS:
            self._scan()
        if size + self._sizes.get(f"{for_id}.{ORIGINAL}", 0) > self._quota_bytes:
            raise InputError("It is larger than the whole quota.")
        excess = self.used_bytes + size - self._quota_bytes
        # On a full disk too the oldest make way, unless even all of them would not be enough.
        if (missing := self._missing_bytes(size)) <= self.used_bytes:
            excess = max(excess, missing)
        if excess > 0:
            names, excess = self._names_by_id(), excess + self.used_bytes * SPARE_SHARE
            for clip in sorted(self._records.values(), key=age_order):
                if excess <= 0:
                    break
                if clip.id != for_id:
                    excess -= sum(self._sizes[name] for name in names[clip.id])
                    self._delete(names[clip.id])
        if self._missing_bytes(size) > 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _missing_bytes(self, size: int) -> int:
        return RESERVE_BYTES + size - shutil.disk_usage(self._folder).free if self._is_local else 0

    def _scan(self) -> None:
        """Learn what other workers added and deleted. Only new files are looked at."""
        self._sizes = self._list_sizes()
        names = self._names_by_id()
        recorded = [id for id in names if f"{id}.{RECORD}" in self._sizes and ID.fullmatch(id)]
        records = {id: self._records[id] for id in recorded if id in self._records}
        if new := [id for id in recorded if id not in records]:
            paths = [self._path(f"{id}.{RECORD}") for id in new]
            texts = self._files.cat_ranges(paths, None, None, on_error="return")  # all at once
            for id, text in zip(new, texts, strict=True):
                if isinstance(text, Exception) and not isinstance(text, FileNotFoundError):
                    raise text
                if isinstance(text, bytes) and (clip := _parse(text)):
                    records[id] = clip
        unrecorded: dict[str, float] = {}
        now = time.monotonic()
        for id, files in names.items():
            if id in records:
                files = [name for name in files if name.endswith(".partial")]
            unrecorded |= {name: self._unrecorded_since.get(name, now) for name in files}
        self._records, self._unrecorded_since, self._scanned_at = records, unrecorded, now
        self._delete([name for name, since in unrecorded.items() if now - since > ORPHAN_SECONDS])
        self.used_bytes = sum(self._sizes.values())

    def _list_sizes(self) -> dict[str, int]:
        """An object store lists sizes for nothing, where a folder would be asked for each file."""
        try:
            if self._is_local:
                names = os.listdir(self._folder)  # noqa: PTH208 (paths cost ten times as much)
                return {name: self._sizes.get(name) or self.size(name) or 0 for name in names}
            entries = self._files.ls(self._folder, detail=True)
            return {each["name"].rpartition("/")[2]: each["size"] or 0 for each in entries}
        except FileNotFoundError:  # an object store has no empty folders
            return {}

    def _names_by_id(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self._sizes:
            names[name.partition(".")[0]].append(name)
        return names

    def _delete(self, names: list[str]) -> None:
        for name in sorted(names, key=lambda name: not name.endswith(RECORD)):
            with suppress(FileNotFoundError):
                self._files.rm_file(self._path(name))
            self.used_bytes -= self._sizes.pop(name, 0)
            if name.endswith(RECORD):
                self._records.pop(name.partition(".")[0], None)


def _parse(text: bytes) -> Clip | None:
    with suppress(json_format.ParseError, UnicodeDecodeError):
        return json_format.Parse(text, Clip(), ignore_unknown_fields=True)
    return None


def age_order(clip: Clip) -> str:
    """Oldest first. As text, it is also a page token."""
    return f"{clip.create_time.ToNanoseconds():020}{clip.id}"


def describe(error: Exception) -> str:
    """A storage library's own message may hold a signed URL or a password."""
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return os.strerror(error.errno)
    return type(error).__name__

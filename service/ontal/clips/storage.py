"""Keeps clips within a quota. Its calls block.

A clip is ID.mp4 and its record ID.json, which is written last and deleted first. Files never
change, so several workers can share the place with no lock between them.
"""

import errno
import math
import os
import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from google.protobuf import json_format

from ontal.clips.catalogue import Catalogue
from ontal.clips.folder import ORIGINAL, RECORD, Folder
from ontal_client.v1.clips_pb2 import Clip, ListClipsRequest, ListClipsResponse
from ontal_models.errors import InputError

ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
# Left free on a local disk, which the event log may share.
RESERVE_BYTES = 1_000_000_000
# A larger store is scanned less often, so that scans keep to a small share of the time.
RESCAN_SECONDS, RESCAN_SECONDS_PER_FILE = 5.0, 0.0005
RECORDS_AT_ONCE = 200
# Files with no record for this long were left by a worker that died.
ORPHAN_SECONDS = 3600.0


class Storage:
    def __init__(self, location: str, quota_bytes: float) -> None:
        self.folder = Folder(location)
        self._quota_bytes = quota_bytes
        self._catalogue = Catalogue()
        self._scanned_at = -math.inf
        self._lock = threading.Lock()

    @property
    def used_bytes(self) -> int:
        return self._catalogue.used_bytes

    def record(self, id: str) -> Clip | None:
        with suppress(FileNotFoundError):
            return _parse(self.folder.read(f"{id}.{RECORD}")) if ID.fullmatch(id) else None
        return None

    def page(self, request: ListClipsRequest) -> ListClipsResponse:
        with self._lock:
            self._scan_if_older_than(0)
            return self._catalogue.page(request)

    def add(self, clip: Clip, video: Path) -> None:
        if self.record(clip.id):  # cut before a restart, from a fuller ring
            return
        record = video.with_suffix(f".{RECORD}")
        record.write_text(json_format.MessageToJson(clip, preserving_proto_field_name=True))
        self.add_files(clip.id, {ORIGINAL: video, RECORD: record})
        with self._lock:
            self._catalogue.add_clip(clip)

    def add_files(self, id: str, paths: dict[str, Path]) -> None:
        sizes = {f"{id}.{suffix}": path.stat().st_size for suffix, path in paths.items()}
        with self._lock:
            self._make_room(id, sum(sizes.values()))
            self._count(sizes)
        try:
            for suffix, path in paths.items():
                self.folder.put(path, f"{id}.{suffix}")
        except Exception:
            with self._lock, suppress(Exception):
                self._delete(sizes)
            raise
        with self._lock:
            self._count(sizes)  # a scan in the meantime did not find them

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # or a hung mount holds it, and must not hold us
            self._catalogue.close()
            self._lock.release()

    def _count(self, sizes: dict[str, int]) -> None:
        for name, size in sizes.items():
            self._catalogue.add_file(name, size)

    def _make_room(self, for_id: str, size: int) -> None:
        self._scan_if_older_than(RESCAN_SECONDS)
        catalogue = self._catalogue
        if size + sum(catalogue.sizes(for_id).values()) > self._quota_bytes:
            raise InputError("It is larger than the whole quota.")
        allowed = self._quota_bytes - size
        # On a full disk too the oldest make way, unless even all of them would not be enough.
        if (missing := RESERVE_BYTES + size - self.folder.free_bytes()) <= self.used_bytes:
            allowed = min(allowed, self.used_bytes - missing)
        while self.used_bytes > allowed and (oldest := catalogue.oldest(for_id)):
            self._delete(catalogue.sizes(oldest))
            catalogue.remove_clip(oldest)
        if RESERVE_BYTES + size > self.folder.free_bytes():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _scan_if_older_than(self, seconds: float) -> None:
        """Learn what other workers added and deleted. Only new files are looked at."""
        catalogue = self._catalogue
        seconds = max(seconds, catalogue.file_count * RESCAN_SECONDS_PER_FILE)
        if time.monotonic() - self._scanned_at < seconds:
            return
        catalogue.match(self.folder.names(), self.folder.size)
        names = [""]
        while names := catalogue.unread_records(names[-1], RECORDS_AT_ONCE):
            for clip in map(_parse, self.folder.read_many(names)):
                if clip and f"{clip.id}.{RECORD}" in names:
                    catalogue.add_clip(clip)
        self._delete(catalogue.orphans(ORPHAN_SECONDS))
        self._scanned_at = time.monotonic()

    def _delete(self, names: Iterable[str]) -> None:
        for name in sorted(names, key=lambda name: not name.endswith(RECORD)):
            self.folder.delete(name)
            self._catalogue.remove_file(name)


def _parse(text: bytes) -> Clip | None:
    with suppress(json_format.ParseError, UnicodeDecodeError):
        return json_format.Parse(text, Clip(), ignore_unknown_fields=True)
    return None

"""Extracted features on disk: KEY.f32 holds the rows, and KEY.json what else is known.

The cache keeps to a share of its disk by dropping the entries that were needed longest ago. The
modification time of KEY.f32 says until when an entry is needed, and it is never dropped before.
"""

import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ontal_models.video.snippets import Gap

DISK_SHARE = 0.1
# Training reads its entries for as long as it runs, and may come days after their extraction.
NEEDED_SECONDS = 7 * 86_400
PRUNE_EVERY_SECONDS = 60
DRAFT_PREFIX = "tmp"


@dataclass(frozen=True)
class Extracted:
    features: np.ndarray  # float32 [snippets, width], memory-mapped
    duration_seconds: float
    gaps: tuple[Gap, ...] = ()  # their rows repeat the feature that follows, or the last one


@dataclass(frozen=True)
class Facts:
    snippets: int
    duration_seconds: float
    gaps: list[Gap]


class FeatureCache:
    def __init__(self, folder: Path, width: int, needed_seconds: float = NEEDED_SECONDS) -> None:
        self.folder = folder
        self._width = width
        self._needed_seconds = needed_seconds
        self._pruned_at = -math.inf

    def find(self, key: str) -> Extracted | None:
        with suppress(OSError, ValueError, KeyError):  # absent or damaged
            return self._open(self.folder / f"{key}.f32", self.folder / f"{key}.json")
        return None

    def add(self, key: str, write_rows: Callable[[IO[bytes]], Facts]) -> Extracted:
        """Rows go straight to disk, and the entry appears only once it is whole."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if time.monotonic() - self._pruned_at >= PRUNE_EVERY_SECONDS:
            self._pruned_at = time.monotonic()
            self._prune()
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=self.folder) as draft:
            rows_path, facts_path = Path(draft, "rows"), Path(draft, "facts")
            with rows_path.open("wb") as file:
                facts = write_rows(file)
                file.flush()
                os.fsync(file.fileno())
            facts_path.write_text(json.dumps(asdict(facts)))
            rows_path.replace(self.folder / f"{key}.f32")
            facts_path.replace(self.folder / f"{key}.json")
        return self._open(self.folder / f"{key}.f32", self.folder / f"{key}.json")

    def _open(self, rows_path: Path, facts_path: Path) -> Extracted:
        until = max(rows_path.stat().st_mtime, time.time() + self._needed_seconds)
        with suppress(OSError):  # a cache that is only ours to read still serves
            os.utime(rows_path, (until, until))
        facts = json.loads(facts_path.read_bytes())
        features = np.memmap(rows_path, "<f4", mode="r", shape=(facts["snippets"], self._width))
        gaps = tuple(Gap(**gap) for gap in facts["gaps"])
        return Extracted(features, facts["duration_seconds"], gaps)

    def _prune(self) -> None:
        now, entries = time.time(), []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # other processes prune too
                status = path.stat()
                if path.suffix == ".f32":
                    entries.append((status.st_mtime, status.st_size, path))
                elif path.name.startswith(DRAFT_PREFIX) and status.st_mtime < now - NEEDED_SECONDS:
                    shutil.rmtree(path, ignore_errors=True)  # of an extraction that was killed
        limit = DISK_SHARE * shutil.disk_usage(self.folder).total
        excess = sum(size for _, size, _ in entries) - limit
        for needed_until, size, path in sorted(entries):
            # An entry that has only just appeared is about to be opened.
            if excess <= 0 or needed_until > now - PRUNE_EVERY_SECONDS:
                return
            with suppress(OSError):
                path.with_suffix(".json").unlink(missing_ok=True)
                path.unlink()
            excess -= size

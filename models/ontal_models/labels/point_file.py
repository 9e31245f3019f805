"""A canonical CSV of points that is changed a frame at a time, and is whole after each change."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ontal_models.durable_files import replace_file
from ontal_models.errors import InputError
from ontal_models.labels.checks import check_consistency, respelt_ids
from ontal_models.labels.documents import read_text
from ontal_models.labels.formats import table
from ontal_models.labels.records import BACKGROUND, Labels
from ontal_models.labels.values import parse_seconds

HEADER = ["video_id", "timestamp", "action_label"]


class Frame(NamedTuple):
    video_id: str
    seconds: float


class _Row(NamedTuple):
    cells: list[str]
    frame: Frame | None = None  # None for a header or an empty row
    label: str = ""


class PointFile:
    """Rows and columns that others wrote are kept. Writers must share a lock, and `refresh`
    once they hold it. Frames go by `video_ids`, however the file spells those."""

    def __init__(self, path: Path, video_ids: Iterable[str]) -> None:
        self.path = path
        # It only grows. Any other change replaces it.
        self.answers: dict[Frame, set[str]] = {}
        self.counts: Counter[str] = Counter()  # of frames, by label
        self._video_ids = list(video_ids)
        self._spellings: dict[str, str] = {}
        self._rows: list[_Row] = []
        self._seen: tuple[int, ...] | None = None

    def refresh(self) -> None:
        if (stamp := self._stamp()) != self._seen:
            self._hold(self._parse(read_text(self.path) if stamp else ""))
            self._seen = stamp

    def set(self, frame: Frame, labels: Sequence[str]) -> None:
        """Give a frame these labels, or with none take it out."""
        video = table.to_cell(self._spellings.get(frame.video_id, frame.video_id))
        seconds = table.to_cell(frame.seconds)
        rows = [_Row([video, seconds, table.to_cell(label)], frame, label) for label in labels]
        if frame in self.answers:
            self._rewrite([row for row in self._rows if row.frame != frame] + rows)
        elif rows and not self._rows:
            self._rewrite([_Row(HEADER), *rows])
        elif rows:
            self._append(_as_text(rows))
            self._rows += rows
            self.answers[frame] = set(labels)
            self.counts.update(self.answers[frame])

    def rename(self, old: str, new: str) -> None:
        def renamed(row: _Row) -> _Row:
            return _Row([*row.cells[:2], table.to_cell(new), *row.cells[3:]], row.frame, new)

        if any(row.label == old for row in self._rows):
            self._rewrite([renamed(row) if row.label == old else row for row in self._rows])

    def _parse(self, text: str) -> list[_Row]:
        if not text.strip():
            return []
        if text.partition("\n")[0].strip().split(",")[:3] != HEADER:
            raise InputError(
                f"{self.path} does not start with {','.join(HEADER)}, so it cannot be added to; "
                "give --labels a new file, or what `ontal labels convert` makes of these points."
            )
        labels = Labels.collect(table.read(text, self.path.name, None))
        check_consistency(labels)
        ids = respelt_ids(labels.videos, self._video_ids)
        self._spellings = {video_id: spelling for spelling, video_id in ids.items()}
        rows = []
        for cells in csv.reader(io.StringIO(text), skipinitialspace=True):
            if (first := [cell.strip() for cell in cells[:3]]) == HEADER or not any(first):
                rows.append(_Row(cells))
                continue
            frame = Frame(ids[table.name_in(first[0])], round(parse_seconds(first[1]), 6))
            label = table.name_in(first[2])
            rows.append(_Row(cells, frame, BACKGROUND if label.casefold() == BACKGROUND else label))
        return rows

    def _hold(self, rows: list[_Row]) -> None:
        self._rows, self.answers = rows, {}
        for row in rows:
            if row.frame:
                self.answers.setdefault(row.frame, set()).add(row.label)
        self.counts = Counter(chain.from_iterable(self.answers.values()))

    def _rewrite(self, rows: list[_Row]) -> None:
        replace_file(self.path, _as_text(rows))
        self._hold(rows)
        self._seen = self._stamp()

    def _append(self, text: str) -> None:
        with self.path.open("r+b", buffering=0) as file:
            size = file.seek(-1, os.SEEK_END) + 1
            data = (b"" if file.read(1) == b"\n" else b"\n") + text.encode()
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:  # a full disk must not leave half a row
                file.truncate(size)
                raise
        self._seen = self._stamp()

    def _stamp(self) -> tuple[int, ...]:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()


def _as_text(rows: Iterable[_Row]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row.cells for row in rows)
    return text.getvalue()

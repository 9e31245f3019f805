"""Points or segments as rows of a table, with the usual column names or with no header."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from ontal_models.errors import InputError
from ontal_models.labels.formats.columns import Columns, columns_from_header, columns_from_shape
from ontal_models.labels.records import (
    BACKGROUND,
    Labels,
    Point,
    Record,
    Segment,
    Video,
    VideoFacts,
)
from ontal_models.labels.values import parse_name, parse_seconds

_SEPARATORS = "\t;,| "
_MAX_TITLE_ROWS = 20
_FACT_COLUMNS = {"subset": "subset", "group": "group", "video_duration": "duration_seconds"}
_COMMENT = re.compile("#|sep=")
# Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@]")


def read(text: str, source: str, frame_rate: float | None) -> Iterator[Record]:
    separator, columns, header, header_row = _find_layout(text, source)
    if "frames" in columns.units.values() and frame_rate is None:
        raise InputError(
            f"{source} counts in frames; run `ontal labels convert` on it with --frame-rate."
        )
    rates = {"seconds": 1.0, "milliseconds": 1000.0, "frames": frame_rate or 1.0}
    parser = _RowParser(columns, rates, decimal_comma=separator == ";")
    number = 0
    try:
        for number, cells in _rows(text, separator, strict=True):
            # The header comes again where files were joined end to end.
            if number > header_row and cells != header:
                yield from parser.records(cells, f"{source} row {number}")
    except ValueError as error:
        raise InputError(f"{source} row {number}: {error}.") from None
    except csv.Error as error:
        raise InputError(f"{source} has a misplaced quote after row {number}: {error}.") from None


def write(labels: Labels, output: TextIO) -> None:
    """Canonical CSV. Subsets, groups and durations get a column only when there are any."""
    facts = {
        column: name
        for column, name in _FACT_COLUMNS.items()
        if any(getattr(video, name) is not None for video in labels.videos.values())
    }
    rows: dict[str, list[list[str]]] = {video_id: [] for video_id in labels.videos}
    for point in labels.points:
        rows[point.video_id].append([to_cell(point.seconds), to_cell(point.label)])
    for span in (*labels.segments, *labels.ignored):
        cells = (span.start_seconds, span.end_seconds, span.label)
        rows[span.video_id].append([to_cell(cell) for cell in cells])

    writer = csv.writer(output, lineterminator="\n")
    times = ["timestamp"] if labels.points else ["start", "end"]
    writer.writerow(["video_id", *times, "action_label", *facts])
    no_action = [] if labels.points else [["", "", BACKGROUND]]
    for video_id, video in labels.videos.items():
        first, last = to_cell(video_id), [to_cell(getattr(video, name)) for name in facts.values()]
        writer.writerows([first, *row, *last] for row in rows[video_id] or no_action)


def to_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None else repr(round(float(value), 6))


def name_in(cell: str) -> str:
    return parse_name(cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell)


def _rows(text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Rows that hold anything, numbered as a spreadsheet would, without trailing empty cells."""
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for number, row in enumerate(reader, 1):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _find_layout(text: str, source: str) -> tuple[str, Columns, list[str], int]:
    """The separator, the columns, the header, and the number of the last row before the data."""
    top = text[: csv.field_size_limit() // 2]
    if "# Exported using VGG Image Annotator" in top:
        raise InputError(f"{source} is VIA's CSV export; save the project as JSON and use that.")
    tops = {
        sep: list(islice(_rows(top, sep, strict=False), _MAX_TITLE_ROWS)) for sep in _SEPARATORS
    }

    closest: tuple[Columns, int] | None = None
    for separator, rows in tops.items():
        for number, cells in rows:
            if separator != " " and columns_from_shape(cells):
                break  # data, which must not be passed over like a title
            columns = columns_from_header(cells, f"{source} row {number}")
            if not columns.lacking:
                return separator, columns, cells, number
            if len(columns.positions) > (len(closest[0].positions) if closest else 1):
                closest = columns, number
    if closest:
        raise InputError(f"{source} row {closest[1]} names no column {closest[0].lacking}.")

    for separator, rows in tops.items():
        number, cells = next((row for row in rows if not _COMMENT.match(row[1][0])), (0, []))
        if shaped := columns_from_shape(cells):
            return separator, shaped, [], number - 1
    first_line = top.lstrip().partition("\n")[0][:60]
    raise InputError(
        f"{source} starts with {first_line!r}, which is neither a label nor a header such as "
        "video_id,timestamp,action_label or video_id,start,end,action_label."
    )


class _RowParser:
    def __init__(self, columns: Columns, rates: dict[str, float], decimal_comma: bool) -> None:
        self._columns = columns
        self._rates = {
            name: rates[columns.units.get(name, "seconds")] for name in columns.positions
        }
        self._decimal_comma = decimal_comma
        self._has_facts = not columns.positions.keys().isdisjoint(_FACT_COLUMNS)

    def records(self, cells: list[str], origin: str) -> Iterator[Record]:
        if len(cells) > self._columns.width:
            raise ValueError(f"it has {len(cells)} cells, but the table has {self._columns.width}")
        row = {
            meaning: cells[position] if position < len(cells) else ""
            for meaning, position in self._columns.positions.items()
        }
        if not row["video"]:
            raise ValueError("the video id is empty")
        video_id = name_in(row["video"])
        if self._has_facts:
            yield Video(video_id, self._facts(row), origin)
        if self._columns.lists_videos_only:
            return
        if "start" not in row:
            yield Point(video_id, self._seconds(row, "time"), self._label(row), origin)
        elif row["start"] or row.get("end") or row["label"].casefold() != BACKGROUND:
            label, start = self._label(row), self._seconds(row, "start")
            end = (
                self._seconds(row, "end") if "end" in row else start + self._seconds(row, "length")
            )
            yield Segment(video_id, start, end, label, origin)
        else:
            yield Video(video_id, origin=origin)

    def _seconds(self, row: dict[str, str], meaning: str) -> float:
        if not (cell := row[meaning]):
            raise ValueError(f"the {meaning} is empty")
        text = cell.replace(",", ".") if self._decimal_comma else cell
        return parse_seconds(text, self._rates[meaning])

    def _label(self, row: dict[str, str]) -> str:
        if not row["label"]:
            raise ValueError(f"the label is empty; write {BACKGROUND} where nothing happens")
        return name_in(row["label"])

    def _facts(self, row: dict[str, str]) -> VideoFacts:
        return VideoFacts(
            name_in(row["subset"]) if row.get("subset") else None,
            name_in(row["group"]) if row.get("group") else None,
            self._seconds(row, "video_duration") if row.get("video_duration") else None,
        )

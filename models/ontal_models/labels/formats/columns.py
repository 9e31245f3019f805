"""Which column of a table means what: from its header, or from the shape of its first row."""

import re
from dataclasses import dataclass, field

from ontal_models.errors import InputError
from ontal_models.labels.values import is_time

# For each meaning, its usual names in order of preference, in lower case without separators.
_NAMES = {
    "video": "videoid video videoname videofile videopath filename file filepath clipid clip "
    "clipname recordingid recording vid youtubeid path id name",
    "label": "actionlabel label action actionname actionclass classname class labelname labels "
    "activity event behavior behaviour category annotation tag classid labelid actionid type",
    "start": "start starttime starttimestamp timestart tstart begin begintime onset from",
    "end": "end endtime endtimestamp timeend tend stop stoptime stoptimestamp finish offset to",
    "time": "timestamp time t point frametime",
    "length": "duration length",
    "subset": "subset split",
    "group": "group groupid",
    "video_duration": "videoduration videolength",
}
_ALIASES = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_PREFERENCE = {name: rank for rank, name in enumerate(_ALIASES)}
_TIMES = ("start", "end", "time", "length", "video_duration")
_UNITS = {
    **dict.fromkeys(("milliseconds", "millis", "msec", "ms"), "milliseconds"),
    **dict.fromkeys(("seconds", "second", "secs", "sec", "hhmmss", "mmss", "s"), "seconds"),
    **dict.fromkeys(("frames", "frame", "framenumber", "frameindex", "frameidx"), "frames"),
}
# Without a header: which cells are times (T) and which are names (N). Numbered classes need a
# header, since they cannot be told from times.
_SHAPES = {
    "NTN": ("video", "time", "label"),
    "NNT": ("video", "label", "time"),
    "NTTN": ("video", "start", "end", "label"),
    "NNTT": ("video", "label", "start", "end"),
}


@dataclass(frozen=True)
class Columns:
    positions: dict[str, int]
    width: int
    units: dict[str, str] = field(default_factory=dict)

    @property
    def lacking(self) -> str | None:
        """The canonical name of a column that the table still needs."""
        has = self.positions.keys()
        if "video" not in has:
            return "video_id"
        if self.lists_videos_only:
            return None
        if "start" in has and not has & {"end", "length"}:
            return "end"
        if not has & {"start", "time"}:
            return "start" if "end" in has else "timestamp (or start and end)"
        return None if "label" in has else "action_label"

    @property
    def lists_videos_only(self) -> bool:
        has = self.positions.keys()
        return bool(has & {"subset", "group"}) and not has & {"label", "start", "end", "time"}


def columns_from_header(cells: list[str], origin: str) -> Columns:
    candidates: dict[str, list[tuple[tuple[bool, int], int, str]]] = {}
    for position, cell in enumerate(cells):
        if named := _name_and_unit(cell):
            name, unit = named
            rank = (unit == "frames", _PREFERENCE[name])
            candidates.setdefault(_ALIASES[name], []).append((rank, position, unit))
    chosen = {meaning: min(options) for meaning, options in candidates.items()}
    if "time" in chosen and "end" in chosen:
        chosen.setdefault("start", chosen.pop("time"))
    columns = Columns(
        {meaning: position for meaning, (_, position, _) in chosen.items()},
        len(cells),
        {meaning: unit for meaning, (_, _, unit) in chosen.items()},
    )
    for first, *others in map(sorted, candidates.values()):
        if others and others[0][0] == first[0] and not columns.lacking:
            raise InputError(f"{origin} has two columns named {cells[first[1]]!r}.")
    return columns


def columns_from_shape(cells: list[str]) -> Columns | None:
    shape = "N" + "".join("T" if is_time(cell) else "N" for cell in cells[1:])
    if shape not in _SHAPES:
        return None
    positions = {meaning: position for position, meaning in enumerate(_SHAPES[shape])}
    return Columns(positions, len(cells))


def _name_and_unit(cell: str) -> tuple[str, str] | None:
    key = re.sub(r"[\W_]", "", cell.casefold())
    if key in _ALIASES:
        return key, "seconds"
    for word, unit in _UNITS.items():
        for name in (key.removesuffix(word), key.removeprefix(word)):
            name = "time" if key == word else name.removesuffix("in")
            if _ALIASES.get(name) in _TIMES:
                return name, unit
    return None

"""Times and names as people write them. Parsers raise ValueError, and readers add the row."""

import re
import reprlib
import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

MAX_SECONDS = 10**8  # three years; a Unix time is larger, and is caught by this
MAX_NAME_LENGTH = 500

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad]")
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[\s_.-]+|[\s_.-]+(?=[^\W\d_])")


def parse_seconds(value: object, units_per_second: float = 1) -> float:
    """A number, or text such as `75.5`, `75,5`, `75.5 s`, `01:15.5` or `0:01:15.5`."""
    text = str(value).strip()
    try:
        seconds = float(text) / units_per_second
    except ValueError:
        seconds = _written_seconds(text, units_per_second)
    if not 0 <= seconds <= MAX_SECONDS:
        raise ValueError(f"{reprlib.repr(value)} is not a time counted from the video's start")
    return seconds


def is_time(text: str) -> bool:
    try:
        parse_seconds(text.replace(",", "."))
    except ValueError:
        return False
    return True


def _written_seconds(text: str, units_per_second: float) -> float:
    text = unicodedata.normalize("NFKC", text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 9)
    number = text.removesuffix("s").rstrip()
    if _THOUSANDS.fullmatch(number):
        whole, fraction = number.split(",")
        raise ValueError(f"{text!r} could be {whole}.{fraction} or {whole}{fraction}; write one")
    try:
        return float(number.replace(",", ".")) / (units_per_second if number == text else 1)
    except ValueError:
        raise ValueError(f"{reprlib.repr(text)} is not a time in seconds or hh:mm:ss.f") from None


def parse_name(value: object) -> str:
    """A video id or class, without the differences that nobody can see."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"{reprlib.repr(value)} is not a name")
    return _tidy_name(str(value))


@lru_cache(maxsize=4096)
def _tidy_name(text: str) -> str:
    name = _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).strip()
    if not name:
        raise ValueError("a name is empty")
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{reprlib.repr(name)} is longer than {MAX_NAME_LENGTH} characters")
    if _CONTROL.search(name):
        raise ValueError(f"{name!r} holds a line break or another control character")
    return name


def spelling_key(name: str) -> str:
    """Equal for names that differ only in letter case or in how their words are separated."""
    return _WORD_BREAK.sub("", unicodedata.normalize("NFKC", name).casefold())


Seconds = Annotated[float, BeforeValidator(lambda value: parse_seconds(value))]
Name = Annotated[str, BeforeValidator(parse_name)]
OptionalName = Annotated[Name | None, BeforeValidator(lambda value: None if value == "" else value)]

"""Messages as plain dictionaries, ready for JSON."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.message import Message

_Convert = Callable[[Any], Any]


def to_dict(message: Message) -> dict[str, Any]:
    """Every field is present. Kinds and states are words, and durations are NAME_seconds."""
    result: dict[str, Any] = {}
    for key, name, may_be_absent, convert in _fields(message.DESCRIPTOR):
        if may_be_absent and not message.HasField(name):
            result[key] = None
        else:
            result[key] = convert(getattr(message, name)) if convert else getattr(message, name)
    return result


@cache
def _fields(descriptor: Any) -> list[tuple[str, str, bool, _Convert | None]]:
    """Worked out once for each type, since an export converts a million events."""
    return [
        (f"{f.name}_seconds" if _is(f, "Duration") else f.name, f.name, f.has_presence, _convert(f))
        for f in descriptor.fields
    ]


def _convert(field: Any) -> _Convert | None:
    if field.is_repeated:
        return (lambda mapping: dict(sorted(mapping.items()))) if field.message_type else list
    if _is(field, "Duration"):
        return lambda duration: duration.ToNanoseconds() / 1e9
    if _is(field, "Timestamp"):
        return lambda timestamp: timestamp.ToJsonString()
    if field.enum_type:
        words = {v.number: v.name.rpartition("_")[2].lower() for v in field.enum_type.values}
        return lambda number: words.get(number, number)
    return to_dict if field.message_type else None


def _is(field: Any, type_name: str) -> bool:
    return bool(field.message_type and field.message_type.name == type_name)

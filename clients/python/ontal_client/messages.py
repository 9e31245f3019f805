"""Messages as plain dictionaries, ready for JSON."""

from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp


def to_dict(message: Message) -> dict[str, Any]:
    """Every field is present. Kinds and states are words, and durations are NAME_seconds."""
    result: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        name, value = field.name, getattr(message, field.name)
        absent = field.has_presence and not message.HasField(name)
        if isinstance(value, Duration):
            name, value = f"{name}_seconds", value.ToNanoseconds() / 1e9
        elif isinstance(value, Timestamp):
            value = value.ToJsonString()
        elif isinstance(value, Message):
            value = to_dict(value)
        elif field.is_repeated:
            value = dict(sorted(value.items())) if field.message_type else list(value)
        elif field.enum_type:
            known = field.enum_type.values_by_number.get(value)
            value = known.name.rpartition("_")[2].lower() if known else value
        result[name] = None if absent else value
    return result

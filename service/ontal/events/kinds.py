"""The kinds of event, by the words that commands, settings and messages use for them."""

from typing import Literal, get_args

from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

Kind = Literal["started", "completed", "cancelled", "gap", "offline", "online"]


def kind_named(word: str) -> pb.EventKind.ValueType:
    if word not in get_args(Kind):
        raise InputError(f"A kind is one of {', '.join(get_args(Kind))}, not {word!r}.")
    return pb.EventKind.Value(f"EVENT_KIND_{word.upper()}")


def kind_of(event: pb.Event) -> str:
    return pb.EventKind.Name(event.kind).removeprefix("EVENT_KIND_").lower()

"""Choosing events."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ontal_client.v1 import ontal_pb2 as pb


def event_filter(
    streams: Sequence[str] = (),
    *,
    classes: Sequence[str] = (),
    kinds: Sequence[pb.EventKind.ValueType] = (),
    min_score: float = 0.0,
    since: datetime | None = None,
    until: datetime | None = None,
) -> pb.EventFilter:
    """The times are those of storing. One without a zone is local."""
    if isinstance(streams, str) or isinstance(classes, str):
        raise TypeError("Streams and classes are lists of names, even if there is only one.")
    filter = pb.EventFilter(streams=streams, classes=classes, kinds=kinds, min_score=min_score)
    if since:
        filter.since.FromDatetime(since.astimezone(UTC))
    if until:
        filter.until.FromDatetime(until.astimezone(UTC))
    return filter

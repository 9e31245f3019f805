"""Places in the event log.

A position is the millisecond of storing, times a million, plus a count. Its text, the cursor, is
MILLISECOND-COUNT, which is also the entry's id in Redis. So the log is in order of time, and a
cursor from before a log was made is older than all of it.
"""

import re

from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

PER_MILLISECOND = 1_000_000
LAST_POSITION = 2**63 - 1


def format_cursor(position: int) -> str:
    return "{}-{}".format(*divmod(position, PER_MILLISECOND))


def parse_cursor(cursor: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,13})-([0-9]{1,6})", cursor)):
        raise InputError(f"{cursor[:40]!r} is not a cursor; one looks like 1798887000000-0.")
    return min(int(match[1]) * PER_MILLISECOND + int(match[2]), LAST_POSITION)


def position_at(seconds: float) -> int:
    """The first position that an event stored at this Unix time could have."""
    return max(0, min(round(seconds * 1000) * PER_MILLISECOND, LAST_POSITION))


def stamp(event: pb.Event, position: int) -> pb.Event:
    event.cursor = format_cursor(position)
    event.store_time.FromMilliseconds(position // PER_MILLISECOND)
    return event

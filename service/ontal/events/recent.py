"""Reading the event log backwards, for a person who wants the newest first."""

import heapq

from ontal.events.cursors import LAST_POSITION, format_cursor, parse_cursor, stamp
from ontal.events.filters import Selection
from ontal.events.log import SEARCHED_PER_PAGE, Page
from ontal.events.stores.interface import Store
from ontal_client.v1 import ontal_pb2 as pb


async def read_recent(store: Store, cursor: str, filter: pb.EventFilter, limit: int) -> Page:
    """Events at or before the cursor, or the end of the log. As going forwards, a page searches a
    bounded part of the log, and the next begins at its cursor."""
    selection = Selection(filter)
    indexes = selection.indexes()
    last = min(parse_cursor(cursor) if cursor else LAST_POSITION, selection.last)
    if last < selection.first:
        return Page([], cursor, False)
    size = SEARCHED_PER_PAGE // len(indexes)
    scans = [await store.scan(last, size, index, backwards=True) for index in indexes]
    # Before the end of a full scan, that index has events that were not fetched.
    reached = max([selection.first, *(s.rows[-1][0] for s in scans if len(s.rows) == size)])
    events: list[pb.Event] = []
    for position, data in heapq.merge(*(scan.rows for scan in scans), reverse=True):
        if position >= reached and selection.matches(event := pb.Event.FromString(data)):
            events.append(stamp(event, position))
            if len(events) == limit:
                reached = position
                break
    return Page(events, format_cursor(max(0, reached - 1)), reached > selection.first)

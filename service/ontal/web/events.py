"""The event feed and its exports. `?filter=` is an EventFilter in JSON."""

import csv
import io
import json
from collections.abc import Iterable

from aiohttp import web

from ontal.events.cursors import parse_cursor
from ontal.events.log import EventLog, Page
from ontal.events.recent import read_recent
from ontal.pipeline import Pipeline
from ontal.web.messages import read_message
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.labels.formats.table import to_cell

PAGE_SIZE, EXPORTED_AT_ONCE = 200, 500
COLUMNS = list(to_dict(pb.Event()))


async def send_older(pipeline: Pipeline, request: web.Request) -> web.Response:
    """Newest first. `head` is where the newer ones will begin."""
    head = await pipeline.log.head()
    cursor = request.query.get("cursor") or head
    page = await read_recent(pipeline.store, cursor, _filter(request), PAGE_SIZE)
    return web.json_response(_describe(page) | {"head": head})


async def send_newer(log: EventLog, request: web.Request) -> web.Response:
    page = await log.read(request.query.get("cursor", ""), _filter(request), PAGE_SIZE)
    return web.json_response(_describe(page))


async def send_export(log: EventLog, request: web.Request) -> web.StreamResponse:
    """Oldest first, a page at a time, so that memory stays flat and the streams get their turn."""
    filter, suffix = _filter(request), request.match_info["suffix"]
    page, as_csv = await log.read("", filter, EXPORTED_AT_ONCE), suffix == "csv"
    head = parse_cursor(await log.head())  # or a busy log would keep the export going
    disposition = f'attachment; filename="events.{suffix}"'
    response = web.StreamResponse(headers={"Content-Disposition": disposition})
    response.content_type = "text/csv" if as_csv else "application/json"
    response.charset = "utf-8"
    try:
        await response.prepare(request)
        await response.write(_csv([COLUMNS]) if as_csv else b"[")
        separator = "\n"
        while True:
            events = list(map(to_dict, page.events))
            if events and as_csv:
                await response.write(_csv(event.values() for event in events))
            elif events:
                await response.write((separator + ",\n".join(map(json.dumps, events))).encode())
                separator = ",\n"
            if not page.has_more or parse_cursor(page.cursor) >= head:
                break
            page = await log.read(page.cursor, filter, EXPORTED_AT_ONCE)
        if not as_csv:
            await response.write(b"\n]\n")
    except (InputError, ConnectionError):
        if request.transport:  # too late for a status, and half a file must not pass for whole
            request.transport.abort()
    return response


def _filter(request: web.Request) -> pb.EventFilter:
    return read_message(request.query.get("filter", "{}"), pb.EventFilter())


def _describe(page: Page) -> dict[str, object]:
    return vars(page) | {"events": list(map(to_dict, page.events))}


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [to_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode()

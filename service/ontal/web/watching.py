"""What the page shows of the streams. Nothing here runs while no page is on show."""

import asyncio
import base64
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import count
from typing import Any

from aiohttp import web
from pydantic import BaseModel, Field

from ontal.errors import StoreDown
from ontal.events.filters import Selection
from ontal.ingest.cameras import Cameras
from ontal.ingest.glimpses import Glimpse
from ontal.ingest.streams import Streams
from ontal.pages.bodies import read_body
from ontal.pipeline import Pipeline
from ontal.web.messages import brief_scores, send_lines
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb

TICK_SECONDS = 0.25
TICKS_PER_LISTING = 4
EVENTS_PER_TICK = 500
MAX_PICTURES = 100


class _Wanted(BaseModel):
    # The time of the picture that the page already has, by stream.
    streams: dict[str, float | None] = Field(max_length=MAX_PICTURES)


async def send_live(
    pipeline: Pipeline, cameras: Cameras, request: web.Request
) -> web.StreamResponse:
    return await send_lines(request, _ticks(pipeline, cameras))


async def send_pictures(streams: Streams, request: web.Request) -> web.Response:
    newer = {}
    for id, seconds in (await read_body(request, _Wanted)).streams.items():
        stream = streams.get(id)
        if stream and (glimpse := stream.glimpses.latest) and glimpse.seconds != seconds:
            newer[id] = glimpse
    return web.json_response(await asyncio.to_thread(_encode, newer))


async def _ticks(pipeline: Pipeline, cameras: Cameras) -> AsyncGenerator[dict[str, Any]]:
    """Scores come from this server's streams, and events from the log, which has every server's."""
    cursor = ""
    listed: dict[str, pb.Stream] = {}
    with pipeline.subscriptions.subscribe(Selection(), snippets=True) as subscriber:
        unread = subscriber.unread
        for number in count():
            tick: dict[str, Any] = {"problem": pipeline.store_problem}
            messages = [unread.take() for _ in range(len(unread.items))]
            snippets = [each for each in messages if isinstance(each, pb.Snippet)]
            if number % TICKS_PER_LISTING == 0 or any(s.stream not in listed for s in snippets):
                listed = await cameras.describe()
                tick["streams"] = list(map(to_dict, listed.values()))
            if not pipeline.store_problem:
                with suppress(StoreDown):
                    cursor = cursor or await pipeline.log.head()
                    page = await pipeline.log.read(cursor, None, EVENTS_PER_TICK)
                    cursor, tick["events"] = page.cursor, list(map(to_dict, page.events))
            yield tick | {"scores": list(map(brief_scores, snippets))}
            if unread.error:
                raise unread.error
            await asyncio.sleep(TICK_SECONDS)


def _encode(glimpses: dict[str, Glimpse]) -> list[dict[str, Any]]:
    return [
        {
            "stream": id,
            "seconds": glimpse.seconds,
            "aspect": glimpse.aspect,
            "jpeg": base64.b64encode(glimpse.jpeg).decode(),
        }
        for id, glimpse in glimpses.items()
    ]

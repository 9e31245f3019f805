"""Serves one Watch call."""

import asyncio
from contextlib import aclosing

import grpc

from ontal.errors import ServerStopping
from ontal.events.filters import Selection
from ontal.events.log import EventLog, Page
from ontal.events.subscriptions import Subscriber
from ontal.pipeline import Pipeline
from ontal_client.connection import SUBSCRIBED
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

Context = grpc.aio.ServicerContext


async def watch(pipeline: Pipeline, request: pb.WatchRequest, context: Context) -> None:
    selection = Selection(request.filter)
    replays = request.cursor or request.from_start or request.filter.HasField("since")
    if request.snippets and (replays or request.filter.HasField("until")):
        raise InputError("Scores are not stored, so they cannot go with a cursor or a time.")
    with pipeline.subscriptions.subscribe(selection, request.snippets) as subscriber:
        if request.snippets:
            await _send_live(subscriber, context)
        else:
            cursor = request.cursor if replays else await pipeline.log.head()
            await _send_log(pipeline.log, cursor, request.filter, subscriber, context)


async def _send_live(subscriber: Subscriber, context: Context) -> None:
    await context.send_initial_metadata([(SUBSCRIBED, "")])
    async for message in subscriber.unread:
        if isinstance(message, pb.Event):
            await context.write(pb.WatchResponse(event=message))
        elif isinstance(message, pb.Snippet):
            await context.write(pb.WatchResponse(snippet=message))


async def _send_log(
    log: EventLog, cursor: str, filter: pb.EventFilter, subscriber: Subscriber, context: Context
) -> None:
    """The log is the queue: a reader that stalls holds one page, and catches up later."""
    first = await log.read(cursor, filter)  # an expired cursor fails before the confirmation
    await context.send_initial_metadata([(SUBSCRIBED, cursor)])
    cursor = await _send(first, context)
    stopping = asyncio.ensure_future(subscriber.unread.has_more())  # it only ever ends
    try:
        async with aclosing(log.follow(cursor, filter, stopping=stopping)) as pages:
            async for page in pages:
                await _send(page, context)
        if stopping.done():
            raise ServerStopping
    finally:
        stopping.cancel()


async def _send(page: Page, context: Context) -> str:
    for event in page.events:
        await context.write(pb.WatchResponse(event=event))
    if not page.events or page.events[-1].cursor != page.cursor:
        await context.write(pb.WatchResponse(cursor=page.cursor))
    return page.cursor

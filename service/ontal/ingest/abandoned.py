"""Closes the runs that no one came back for, so that every `started` event gets its end."""

import time
from contextlib import suppress
from functools import partial

from ontal.ingest.placement import WORKER_PREFIX, Survey
from ontal.ingest.stream import LEASE_PREFIX, Stream
from ontal.ingest.streams import Streams
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError


async def clear_abandoned(streams: Streams, survey: Survey, reachable_since: float) -> None:
    """A sender cannot have resumed before there were a server and a store to hear it."""
    pipeline = streams.pipeline
    for name, seconds in survey.expired.items():
        if min(seconds, time.monotonic() - reachable_since) < pipeline.settings.resume_seconds:
            continue
        if name.startswith(WORKER_PREFIX):
            if lease := await pipeline.store.acquire(name, 0):
                await pipeline.store.release(lease)
        elif name.startswith(LEASE_PREFIX):
            config = pb.StreamConfig(id=name.removeprefix(LEASE_PREFIX))
            stream = Stream(pipeline, config, live=False)
            with suppress(InputError):  # it is a camera, or there is no room this round
                await streams.start(stream, partial(_reopen, stream), stream.close_restored)


async def _reopen(stream: Stream) -> None:
    stream.is_ending = True
    if checkpoint := await stream.claim():
        await stream.restore(checkpoint)

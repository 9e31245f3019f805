"""The table of open streams: who may open one, who stops one, and which model each follows."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager

from ontal.errors import OverCapacity, ServerStopping, StreamExists, StreamRemoved, UnknownStream
from ontal.ingest.stream import Stream
from ontal.pipeline import Pipeline, open_pipeline
from ontal.settings import ServerSettings

log = logging.getLogger(__name__)

PROMOTION_POLL_SECONDS = 1.0


class Streams:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._open: dict[str, Stream] = {}
        self._draining = False

    def __iter__(self) -> Iterator[Stream]:
        return (self._open[id] for id in sorted(self._open))

    def get(self, id: str) -> Stream:
        if id not in self._open:
            raise UnknownStream(f"There is no stream {id[:200]!r}.")
        return self._open[id]

    async def start(self, stream: Stream, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Admit the stream, or refuse it at once. It holds its place until `work` ends."""
        id, limit = stream.config.id, self.pipeline.settings.max_streams
        if (earlier := self._open.get(id)) and earlier.task.cancelling():
            await asyncio.wait([earlier.task])  # its sender may be the one who is asking
        if self._draining:
            raise ServerStopping
        if id in self._open:
            raise StreamExists(f"The stream {id!r} already has a source.")
        if len(self._open) >= limit:
            raise OverCapacity(f"The server has its limit of {limit} streams.")
        self._open[id] = stream
        stream.task = asyncio.create_task(work())
        stream.task.add_done_callback(lambda _: self._open.pop(id))

    async def remove(self, id: str) -> None:
        stream = self.get(id)
        stream.stop(StreamRemoved(f"The stream {id!r} was removed."))
        await asyncio.wait([stream.task])

    async def drain(self) -> None:
        """Close every open action, and tell senders and readers to come back."""
        self._draining = True
        for stream in self._open.values():
            stream.stop(ServerStopping())
        await asyncio.gather(*(each.task for each in self._open.values()), return_exceptions=True)
        self.pipeline.subscriptions.close()

    async def follow_promotions(self) -> None:
        models = self.pipeline.models
        while True:
            await asyncio.sleep(PROMOTION_POLL_SECONDS)
            names = {stream.config.model for stream in self._open.values() if stream.model}
            models.forget_unused(names)
            for name in names:
                try:
                    choice = await models.choose(name)
                except Exception:
                    log.exception("The model %r could not be checked.", name)
                    continue
                for stream in self._open.values():
                    if stream.model and stream.config.model == name:
                        stream.follow(choice)


@asynccontextmanager
async def open_streams(settings: ServerSettings) -> AsyncIterator[Streams]:
    """Everything that a server has except its sockets."""
    async with open_pipeline(settings) as pipeline:
        streams = Streams(pipeline)
        following = asyncio.create_task(streams.follow_promotions())
        try:
            yield streams
        finally:
            following.cancel()
            await streams.drain()

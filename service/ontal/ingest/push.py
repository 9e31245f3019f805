"""Serves one push: requests in, responses out. It knows no socket, so `detect` can call it too."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from functools import partial

from ontal.errors import IdleTooLong, Interrupted, ServerStopping, StreamTakenOver
from ontal.events.subscriptions import MAX_UNREAD, Subscriber
from ontal.ingest import requests
from ontal.ingest.analysis import VideoAnalysis
from ontal.ingest.resuming import begin_push, lead_seconds, missed_events
from ontal.ingest.silence import SilenceLimit
from ontal.ingest.stream import Stream
from ontal.ingest.streams import Streams
from ontal.ingest.worker_jobs import demux_bytes
from ontal.workers.pool import Worker
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.registry.manifest import Manifest
from ontal_models.video.packets import Video

# A file waits for its sender to read, well before anything would have to be dropped.
UNREAD_BEFORE_WAITING = MAX_UNREAD // 10


class Push:
    """The stream runs in a task of its own, so a sender that never reads cannot hold its slot."""

    def __init__(self, streams: Streams, incoming: AsyncIterator[pb.PushRequest]) -> None:
        self._streams, self._incoming = streams, incoming
        self._idle_seconds = streams.pipeline.settings.idle_seconds
        self._silence = SilenceLimit(self._idle_seconds)
        self._sender = Subscriber(snippets=False)
        self._opening = pb.PushOpen()
        self._stream: Stream | None = None
        self._opened: pb.PushOpened | None = None
        self._accepted = asyncio.Event()
        self._task = asyncio.create_task(self._serve())

    async def __aiter__(self) -> AsyncIterator[pb.PushResponse]:
        await self._accepted.wait()
        if self._opened:
            yield pb.PushResponse(opened=self._opened)
            log = self._streams.pipeline.log
            async for event in missed_events(log, self._opening, self._opened.resume.sequence):
                yield pb.PushResponse(event=event)
        try:
            async for message in self._sender.unread:
                if isinstance(message, pb.Event):
                    yield pb.PushResponse(event=message)
                elif isinstance(message, pb.Snippet):
                    yield pb.PushResponse(snippet=message)
                else:
                    yield pb.PushResponse(resume=message)
        except ServerStopping:
            if self._stream and self._opened and self._stream.reporter.writer.settled.is_set():
                yield pb.PushResponse(resume=self._stream.reporter.resume_point())
            raise

    def cancel(self) -> None:
        if self._stream:
            kind = Interrupted if self._opening.will_resume else InputError
            self._stream.stop(kind("The push broke off before its end."))
        else:
            self._task.cancel()

    async def _serve(self) -> None:
        error: Exception | None
        try:
            stream = await self._open()
            begin = partial(begin_push, stream, self._opening)
            await self._streams.start(stream, begin, partial(self._analyse, stream))
            self._stream = stream
            error = await stream.task
        except asyncio.CancelledError:
            error = ServerStopping()
        except Exception as failure:
            error = failure
        self._sender.unread.end(error)
        self._accepted.set()

    async def _open(self) -> Stream:
        request = await self._receive()
        if request is None or not request.HasField("open"):
            raise InputError("A push must begin with an `open` message.")
        opening = self._opening = request.open
        if opening.HasField("resume"):
            requests.check_resume(opening.resume)
            # The broken call may still seem alive from here.
            earlier = self._streams.get(opening.config.id)
            if earlier and not earlier.pulled and earlier.run.state.id == opening.resume.run:
                earlier.stop(StreamTakenOver())
        elif opening.live:
            self._streams.refuse_if_overloaded()
        self._sender.snippets = opening.snippets
        stream = Stream(self._streams.pipeline, opening.config, live=opening.live)
        stream.status.state = pb.STREAM_STATE_ONLINE
        return stream

    async def _analyse(self, stream: Stream) -> None:
        manifest, reporter = stream.next_model.manifest, stream.reporter
        reporter.sender, reporter.acknowledges = self._sender, self._opening.will_resume
        reporter.lead_seconds = lead_seconds(manifest.recipe, stream.pipeline.settings)
        point = reporter.resume_point()
        self._opened = pb.PushOpened(run=point.run, model=_describe(manifest), resume=point)
        self._accepted.set()
        if (first := await self._receive()) is None:
            return None
        if first.HasField("features"):
            return await self._analyse_features(stream, first)
        manifest.recipe.require_backbone()
        position = stream.run.position_seconds
        analysis = VideoAnalysis(
            stream, start_seconds=position, source_seconds=stream.run.source_seconds(position)
        )
        source = self._demux(first) if first.HasField("container") else self._unpack(first)
        return await analysis.run(source)

    async def _analyse_features(self, stream: Stream, first: pb.PushRequest) -> None:
        async with stream.lane() as lane:
            async for request in self._continuing(first, "features"):
                arrived_at = time.monotonic()
                for row in requests.read_features(request.features, lane.track.model.manifest):
                    await self._let_sender_read()
                    await lane.add(row, arrived_at)

    async def _unpack(self, first: pb.PushRequest) -> AsyncGenerator[Video]:
        kinds = ("frame",) if first.HasField("frame") else ("format", "packets")
        async for request in self._continuing(first, *kinds):
            if not request.HasField("packets"):
                await self._let_sender_read()
                yield (
                    requests.read_frame(request.frame)
                    if request.HasField("frame")
                    else requests.read_format(request.format)
                )
            for packet in request.packets.packets:
                await self._let_sender_read()
                yield requests.read_packet(packet)

    async def _demux(self, first: pb.PushRequest) -> AsyncGenerator[Video]:
        pipeline = self._streams.pipeline
        async with pipeline.workers.run(demux_bytes, pipeline.settings.clips) as worker:
            feeding = asyncio.create_task(self._feed(worker, first))
            try:
                while video := await worker.receive():
                    await self._let_sender_read()
                    yield video
            except InputError:
                if not (feeding.done() and feeding.result()):
                    raise
            finally:
                feeding.cancel()
            if feeding.done() and (error := feeding.result()):
                raise error

    async def _feed(self, worker: Worker, first: pb.PushRequest) -> InputError | None:
        """Returns why the bytes ended early, if they did."""
        try:
            async for request in self._continuing(first, "container"):
                await worker.send(request.container)
        except InputError as error:
            return error
        finally:
            worker.send_last(None)
        return None

    async def _continuing(
        self, request: pb.PushRequest | None, *kinds: str
    ) -> AsyncIterator[pb.PushRequest]:
        while request is not None:
            if (kind := request.WhichOneof("input")) not in kinds:
                raise InputError(
                    f"This push expects `{'` or `'.join(kinds)}` messages, not `{kind}`."
                )
            yield request
            request = await self._receive()

    async def _receive(self) -> pb.PushRequest | None:
        try:
            request = await self._silence.wait_for(anext(self._incoming, None))
        except TimeoutError:
            raise IdleTooLong(f"The sender sent nothing for {self._idle_seconds:g} s.") from None
        if request is None and self._opening.will_resume:
            # gRPC ends a broken call's requests just as it ends a whole one's.
            self.cancel()
            await asyncio.Future()
        return None if request is None or request.HasField("end") else request

    async def _let_sender_read(self) -> None:
        unread = self._sender.unread
        if unread.error:  # a live sender fell too far behind
            raise unread.error
        if len(unread.items) < UNREAD_BEFORE_WAITING or (self._stream and self._stream.live):
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(self._idle_seconds):
                return await unread.until(lambda: len(unread.items) < UNREAD_BEFORE_WAITING)
        raise IdleTooLong(f"The sender read nothing for {self._idle_seconds:g} s.")


def _describe(manifest: Manifest) -> pb.Model:
    return pb.Model(
        reference=manifest.reference,
        classes=manifest.classes,
        threshold=manifest.threshold,
        stride_seconds=manifest.recipe.stride_seconds,
        feature_width=manifest.recipe.width,
    )

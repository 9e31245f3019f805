"""Keeps one camera connected. Every timeout and retry, for every protocol, is here."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.parse import urlsplit

from ontal.errors import StreamMoved, StreamRemoved
from ontal.events.checkpoints import RunState
from ontal.events.runs import Run
from ontal.ingest.analysis import VideoAnalysis
from ontal.ingest.camera_list import Camera
from ontal.ingest.stream import Stream
from ontal.ingest.urls import check_destination, is_link_local
from ontal.ingest.worker_jobs import demux_url
from ontal.workers.pool import Worker
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.video.packets import Packet, Video
from ontal_models.video.urls import redact

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
# Short, so that a camera that comes back is analysed again within five seconds.
LONGEST_RETRY_SECONDS = 2.0
# HLS is silent for a whole segment at a time.
PLAYLIST_TIMEOUT_FACTOR = 4
FIRST_PICTURE_SECONDS = 60.0


class Supervisor:
    def __init__(self, stream: Stream, camera: Camera) -> None:
        self.stream, self.url, self._run_id = stream, camera.request.url, camera.run
        stream.status.url = redact(self.url)
        self._timeout = stream.pipeline.settings.camera_timeout_seconds
        if urlsplit(self.url).path.lower().endswith(".m3u8"):
            self._timeout *= PLAYLIST_TIMEOUT_FACTOR
        self._absent_because = "no server was pulling the camera"
        self._connected = False
        self._retry_seconds = FIRST_RETRY_SECONDS

    async def begin(self) -> None:
        """A camera's run goes on from server to server, but its open actions end at the change."""
        stream = self.stream
        earlier = await stream.claim()
        if earlier and earlier.pulled and self._run_id in ("", earlier.run.id):
            await stream.restore(earlier)
            await stream.close_restored()
        else:
            state = RunState(id=self._run_id) if self._run_id else RunState()
            await stream.begin_run(Run(stream.config.id, state), earlier)
        with suppress(InputError):  # each attempt reports it
            await stream.choose_model()

    async def run(self) -> None:
        stream = self.stream
        try:
            while True:
                await self._attempt()
                await asyncio.sleep(self._retry_seconds * random.uniform(0.5, 1))
                self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
                stream.status.reconnects += 1
        except asyncio.CancelledError:
            is_offline = stream.status.state == pb.STREAM_STATE_OFFLINE
            if isinstance(stream.stopped_by, StreamMoved):
                self._go_offline(str(stream.stopped_by))
            elif not isinstance(stream.stopped_by, StreamRemoved):
                self._go_offline("The server is stopping.")
            elif is_offline and (now := stream.run.seconds_now()) > stream.run.position_seconds:
                stream.reporter.report_gap(now, self._absent_because)
                stream.reporter.commit()
            raise

    async def _attempt(self) -> None:
        try:
            model = await self.stream.choose_model()
            model.manifest.recipe.require_backbone()
            await check_destination(self.url)
            # FFmpeg's timeouts are loose, so they only stand behind ours.
            pipeline = self.stream.pipeline
            async with pipeline.workers.run(
                demux_url, self.url, 4 * self._timeout, pipeline.settings.clips, is_link_local
            ) as worker:
                await self._analyse(worker)
        except InputError as error:
            self._go_offline(str(error))
        except Exception:
            log.exception("The camera %r failed.", self.stream.config.id)
            self._go_offline("The server failed; its log has the cause.")

    async def _analyse(self, worker: Worker) -> None:
        # Opening takes several round trips, and some video to probe.
        config = await self._receive(worker, 2 * self._timeout)
        picture_by = time.monotonic() + FIRST_PICTURE_SECONDS
        keyframe = None
        while not (isinstance(keyframe, Packet) and keyframe.keyframe):
            keyframe = await self._receive(worker, self._timeout)
            self._check_progress(picture_by)
        start_seconds = self.stream.run.seconds_now()

        async def video() -> AsyncGenerator[Video]:
            yield config
            yield keyframe
            try:
                while True:
                    yield await self._receive(worker, self._timeout)
                    self._check_progress(picture_by)
            except InputError as error:
                self._go_offline(str(error))  # at once, before what is waiting has been analysed
                raise

        self._connected = True
        await VideoAnalysis(
            self.stream,
            start_seconds=start_seconds,
            skipped_because=self._absent_because,
            on_picture=lambda: self._go_online(start_seconds),
        ).run(video())

    async def _receive(self, worker: Worker, timeout: float) -> Video:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                if video := await worker.receive():
                    return video
                raise InputError(f"{self.stream.status.url} ended the stream.")
        raise InputError(f"{self.stream.status.url} sent no video for {timeout:g} s.")

    def _check_progress(self, picture_by: float) -> None:
        if self.stream.status.state != pb.STREAM_STATE_ONLINE and time.monotonic() > picture_by:
            raise InputError(f"{self.stream.status.url} sends no frame that can be decoded.")

    def _go_online(self, seconds: float) -> None:
        self._absent_because = "the camera was offline"
        if self._connected and self.stream.status.state != pb.STREAM_STATE_ONLINE:
            log.info("The camera %r is online.", self.stream.config.id)
            self.stream.status.state = pb.STREAM_STATE_ONLINE
            self._retry_seconds = FIRST_RETRY_SECONDS
            self.stream.run.report_online(seconds)
            self.stream.reporter.commit()

    def _go_offline(self, reason: str) -> None:
        status = self.stream.status
        self._connected, status.last_error = False, reason
        if status.state != pb.STREAM_STATE_OFFLINE:
            level = logging.INFO if self.stream.stopped_by else logging.WARNING
            log.log(level, "The camera %r is offline: %s", self.stream.config.id, reason)
            status.state, status.lag_seconds = pb.STREAM_STATE_OFFLINE, None
            self.stream.run.report_offline(reason)
            self.stream.reporter.commit()

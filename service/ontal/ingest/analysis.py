"""Takes one source's video through a decoder into the engine, until the source ends."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

from ontal.engine.lanes import Lane
from ontal.ingest.decoders import Decoder, open_decoder
from ontal.ingest.inbox import Arrival, Inbox
from ontal.ingest.requests import crop_of
from ontal.ingest.stream import Stream
from ontal.ingest.worker_jobs import Decoded, DecoderPlan, Skipped
from ontal.workers.pool import WorkerDied
from ontal_models.errors import InputError
from ontal_models.video.packets import CodecConfig, Packet, RawFrame, Video
from ontal_models.video.sampler import TOLERANCE_SECONDS
from ontal_models.video.snippets import Gap, Snippet
from ontal_models.video.truncation import CUT_SHORT

log = logging.getLogger(__name__)

CRASHED = "the decoder crashed"
MAX_CRASHES_IN_A_ROW = 5
# A live stream that yields nothing for this long gets its gap in parts, not all at the end.
LONGEST_SILENCE_SECONDS = 10.0
LONGEST_KEYFRAME_WAIT_SECONDS = 10.0


class VideoAnalysis:
    """The video passes through one decoder and lane, or several in turn if a decoder crashes or
    the model's recipe changes. Each takes over at the exact time where the last one stopped."""

    def __init__(
        self,
        stream: Stream,
        *,
        start_seconds: float,
        source_seconds: float | None = None,
        skipped_because: str = "no video",
        on_picture: Callable[[], None] = lambda: None,
    ) -> None:
        """`skipped_because` explains any time between the run's position and `start_seconds`."""
        self._stream = stream
        self._inbox = Inbox(stream.live, stream.pipeline.settings.max_lag_seconds)
        self._start_seconds = start_seconds
        self._source_offset = None if source_seconds is None else source_seconds - start_seconds
        self._skipped_because = skipped_because
        self._on_picture = on_picture
        self._config: CodecConfig | None = None
        self._last_batch: list[Video | Skipped] = []
        self._crashes = 0
        self._stated_seconds = 0.0

    async def run(self, source: AsyncGenerator[Video]) -> None:
        """If the source fails, what it gave is analysed first, and then its error is raised."""
        if self._stream.recorder:
            start, offset = self._start_seconds, self._source_offset
            source = self._stream.recorder.record(
                source, start, None if offset is None else start + offset
            )
        reading = asyncio.create_task(self._read(source))
        waiting = self._inbox.waiting
        try:
            finished = not await waiting.has_more()
            while not finished:
                finished = await self._run_one_decoder()
        except InputError as error:
            raise waiting.error or error from None
        finally:
            reading.cancel()
            self._stream.status.decoder = ""
        if waiting.error:
            raise waiting.error

    async def _read(self, source: AsyncGenerator[Video]) -> None:
        try:
            async with aclosing(source):
                async for video in source:
                    await self._inbox.put(video)
        except Exception as error:
            self._inbox.waiting.end(error)
        else:
            self._inbox.waiting.end()

    async def _run_one_decoder(self) -> bool:
        pipeline, waiting = self._stream.pipeline, self._inbox.waiting.items
        first = self._config or (waiting[0].video if waiting else None)
        config = first if isinstance(first, CodecConfig) else None
        async with self._stream.lane() as lane:
            plan = self._plan(lane)
            try:
                async with open_decoder(plan, config, pipeline) as decoder:
                    return await self._decode(decoder, lane)
            except WorkerDied as error:
                log.warning("The decoder of %r crashed.", self._stream.config.id)
                pipeline.metrics.decoder_crashes.inc()
                self._stream.status.last_error = str(error)
                self._skipped_because, self._crashes = CRASHED, self._crashes + 1
                if self._crashes >= MAX_CRASHES_IN_A_ROW:
                    raise
                return False

    def _plan(self, lane: Lane) -> DecoderPlan:
        manifest, offset = lane.track.model.manifest, self._source_offset
        manifest.recipe.require_backbone()
        start = self._start_seconds = max(self._start_seconds, lane.covered_seconds)
        crop = self._stream.glimpses.crop = crop_of(self._stream.config) or manifest.crop
        source_seconds = None if offset is None else start + offset
        return DecoderPlan(manifest.recipe, crop, self._stream.live, start, source_seconds)

    async def _decode(self, decoder: Decoder, lane: Lane) -> bool:
        """True at the end of the video, and False when another model needs another decoder."""
        # What crashed the last decoder is not tried again, but its time must still pass.
        opening: list[Video | Skipped] = [self._config] if self._config else []
        opening += [_skip(item) for item in self._last_batch if not isinstance(item, CodecConfig)]
        if opening:
            await self._submit(await decoder(opening), lane)
        while (more := await self._inbox.waiting.has_more()) and not self._must_change(lane):
            if self._config and self._source_offset is not None:
                end = lane.covered_seconds + lane.stride_seconds + self._source_offset
                await self._inbox.gather(end, float(self._config.time_base))
            arrivals = self._inbox.take_batch()
            self._last_batch = [arrival.video for arrival in arrivals]
            self._remember(self._last_batch)
            await self._submit(await decoder(self._last_batch), lane, arrivals)
        decoded, state = await decoder(None), self._stream.run.state
        # A run that resumes after its last snippet sees no frame that would tell it the end.
        stride = lane.stride_seconds
        if state.end_seconds is None or not 0 <= decoded.seconds - state.end_seconds < stride:
            state.end_seconds = decoded.seconds
        await self._submit(decoded, lane)
        lane.end_seconds = state.end_seconds
        if not more and not self._stream.pulled:  # a camera's time is not the file's
            lane.skip_to(math.ceil(self._stated_seconds / stride) * stride, CUT_SHORT)
        self._last_batch, self._skipped_because = [], "the model changed"
        return not more

    def _must_change(self, lane: Lane) -> bool:
        track = lane.track
        successor = track.due_successor()
        if successor is None or track.successor is None or successor.reads_like(track.model):
            return False
        overdue = time.monotonic() > track.successor.deadline + LONGEST_KEYFRAME_WAIT_SECONDS
        return bool(self._last_batch) and (overdue or self._inbox.waiting.items[0].is_keyframe)

    def _remember(self, batch: Sequence[Video | Skipped]) -> None:
        """Keep what a next decoder would need: the codec's settings and the source's clock."""
        for item in batch:
            video, seconds = item.video if isinstance(item, Skipped) else item, None
            if not isinstance(video, Packet):
                self._stream.glimpses.note_format(video)
            if isinstance(video, CodecConfig):
                self._config = video
            elif isinstance(video, RawFrame):
                seconds = video.seconds
            elif self._config:
                self._stated_seconds = video.stated_seconds or self._stated_seconds
                if video.new_extradata:
                    self._config = replace(self._config, extradata=video.new_extradata)
                if self._source_offset is None and video.keyframe and video.pts is not None:
                    seconds = float(video.pts * self._config.time_base)
            if self._source_offset is None and seconds is not None:
                self._source_offset = seconds - self._start_seconds

    async def _submit(self, decoded: Decoded, lane: Lane, arrivals: Sequence[Arrival] = ()) -> None:
        self._stream.status.decoder = decoded.decoder
        stride = lane.stride_seconds
        for item in decoded.output:
            if isinstance(item, Gap):
                lane.skip_to(item.start_seconds, self._skipped_because)
                lane.skip_to(item.end_seconds, CRASHED if self._crashes else item.reason)
            else:
                self._on_picture()
                self._crashes = 0
                self._source_offset = item.source_seconds - item.end_seconds
                lane.skip_to(item.end_seconds - stride, self._skipped_because)
                await lane.add(item, self._arrival_of(item, arrivals))
        # Stay well behind the decoder, whose next snippet may begin before the time it has reached.
        half = LONGEST_SILENCE_SECONDS / 2
        settled = math.floor((decoded.seconds - half) / stride - 1) * stride
        if lane.live and settled - max(lane.covered_seconds, self._start_seconds) > half:
            lane.skip_to(self._start_seconds // stride * stride, self._skipped_because)
            lane.skip_to(settled, "no frames could be decoded")

    def _arrival_of(self, snippet: Snippet, arrivals: Sequence[Arrival]) -> float:
        """When its last frame came, if that is among these."""
        for arrival in reversed(arrivals[1:]):
            packet = arrival.video
            if self._config and isinstance(packet, Packet) and packet.pts is not None:
                seconds = packet.pts * float(self._config.time_base)
                if seconds < snippet.source_seconds - TOLERANCE_SECONDS:
                    return arrival.at
        return arrivals[0].at if arrivals else time.monotonic()


def _skip(item: Packet | RawFrame | Skipped) -> Skipped:
    return item if isinstance(item, Skipped) else Skipped(replace(item, data=b""))

"""Fills one stream's ring, and orders a cut when an instance's post-roll has arrived."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from ontal.clips.cutter import Cutter, Order
from ontal.clips.ring import Ring
from ontal.settings import ServerSettings
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.clips_pb2 import Clip
from ontal_models.video.packets import CodecConfig, Packet, Video

# How long after its pictures the sound is still waited for.
LIVE_SOUND_DELAY_SECONDS, FILE_SOUND_DELAY_SECONDS = 0.4, 2.0
# With this many waiting, a file waits too. A live stream cannot, and loses clips if the cutter is
# behind: so a busy camera costs a quiet one nothing.
OWN_CUTS = 4
# A file is read well ahead of the detector, and that must not push out the action under way.
FILE_ROOM = 4


class Recorder:
    def __init__(
        self,
        settings: ServerSettings,
        cutter: Cutter,
        live: bool,
        position: Callable[[], float],
        crop: str,
    ) -> None:
        """`position` is how far the detector has come, which a file's packets run ahead of."""
        self._settings, self._live, self._position = settings, live, position
        self._cutter, self._crop = cutter, crop
        self._ring: Ring | None = None
        self._recording = False
        self._orders: list[Order] = []
        self._cuts: set[asyncio.Task[None]] = set()

    async def record(
        self, source: AsyncGenerator[Video], start_seconds: float, source_seconds: float | None
    ) -> AsyncGenerator[Video]:
        """Pass the video on, without its sound. The ring outlives it, for the last instances."""
        max_bytes = self._settings.clip_ring_megabytes * 1e6 * (1 if self._live else FILE_ROOM)
        ring = Ring(max_bytes, self._live, start_seconds, source_seconds)
        self.release()
        self._recording = True
        try:
            async with aclosing(source):
                async for video in source:
                    if isinstance(video, CodecConfig):
                        self._ring = ring
                        ring.configure(video)
                    elif isinstance(video, Packet):
                        await self._add(ring, video)
                        video = replace(video, audio=()) if video.audio else video
                    yield video
        finally:
            if self._ring in (ring, None):  # or the next source has begun
                self._recording = False
                self._cut_due()

    def note(self, event: pb.Event) -> None:
        """Order a clip of a completed instance, and say so on the event."""
        if event.kind != pb.EVENT_KIND_COMPLETED or self._ring is None:
            return
        event.has_clip = True
        source = event.source_end_seconds if event.HasField("source_end_seconds") else None
        shift = self._ring.align(event.end_seconds, source)
        clip = Clip(
            id=event.id,
            stream=event.stream,
            run=event.run,
            label=event.label,
            score=event.score,
            action_start_seconds=event.start_seconds,
            action_end_seconds=event.end_seconds,
            action_start_time=event.start_time,
            crop=self._crop,
        )
        self._cutter.promises.make(clip.id)
        start = max(0.0, event.start_seconds - self._settings.clip_pre_roll_seconds)
        end = event.end_seconds + self._settings.clip_post_roll_seconds
        self._orders.append(Order(clip, start + shift, end + shift, shift))
        self._cut_due()

    def release(self) -> None:
        """Free the video now. Tracebacks keep the ring itself until a full garbage collection."""
        self._recording = False
        self._cut_due()
        if self._ring:
            self._ring.clear()
        self._ring = None

    async def _add(self, ring: Ring, packet: Packet) -> None:
        while not self._live and len(self._cuts) >= OWN_CUTS:
            await asyncio.wait(self._cuts, return_when=asyncio.FIRST_COMPLETED)
        ring.add(packet)
        if self._orders:
            self._cut_due()
        if packet.keyframe:
            oldest = self._position() - self._settings.clip_ring_seconds
            ring.forget_before(min([oldest, *(order.start for order in self._orders)]))

    def _cut_due(self) -> None:
        if (ring := self._ring) is None:
            return
        arrived = ring.whole_until if self._recording else float("inf")
        if ring.has_sound:
            delay = LIVE_SOUND_DELAY_SECONDS if self._live else FILE_SOUND_DELAY_SECONDS
            arrived = max(min(arrived, ring.sound_until), arrived - delay)
        due = [order for order in self._orders if order.end <= arrived]
        self._orders = [order for order in self._orders if order.end > arrived]
        for order in due:
            if self._live and len(self._cuts) >= OWN_CUTS and self._cutter.is_behind:
                self._cutter.fail(order.clip, "Clips are ordered faster than they can be stored.")
                continue
            action_end = order.clip.action_end_seconds + order.shift
            task = self._cutter.start(order, ring.take(order.start, order.end, action_end))
            self._cuts.add(task)
            task.add_done_callback(self._cuts.discard)

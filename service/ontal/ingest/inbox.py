"""Video that has arrived and waits for its decoder."""

import time
from dataclasses import dataclass, replace

from ontal.ingest.worker_jobs import Skipped
from ontal.mailbox import Mailbox
from ontal_models.video.packets import CodecConfig, Packet, RawFrame, Video

BATCH_ITEMS = 8
# So few that a decoder is through with them before the next frame comes.
GATHERED_PACKETS = 4
FILE_ITEMS, FILE_BYTES = 64, 8 << 20
LIVE_ITEMS, LIVE_BYTES = 4096, 64 << 20


@dataclass(slots=True)
class Arrival:
    video: Video | Skipped
    at: float

    @property
    def size(self) -> int:
        video = self.video
        if isinstance(video, Skipped):
            return 0
        return len(video.extradata if isinstance(video, CodecConfig) else video.data)

    @property
    def is_keyframe(self) -> bool:
        video = self.video
        return isinstance(video, RawFrame) or (isinstance(video, Packet) and video.keyframe)


class Inbox:
    """A file's sender waits for room. A live source is always read, and old video is shed."""

    def __init__(self, live: bool, max_lag_seconds: float) -> None:
        self.waiting: Mailbox[Arrival] = Mailbox()
        self._live, self._max_lag_seconds = live, max_lag_seconds
        self._limits = (LIVE_ITEMS, LIVE_BYTES) if live else (FILE_ITEMS, FILE_BYTES)
        self._bytes = 0
        self._pts: int | None = None  # of the newest packet
        self._step = 0  # to it, from the one before
        self._reorders = False

    async def put(self, video: Video) -> None:
        if self._live and self._bytes >= LIVE_BYTES:
            self._shed()
        await self.waiting.until(self._has_room)
        if isinstance(video, Packet):
            self._step = 0 if video.pts is None or self._pts is None else video.pts - self._pts
            self._pts, self._reorders = video.pts, self._reorders or self._step < 0
            if video.audio:  # only clips use it
                video = replace(video, audio=())
        arrival = Arrival(video, time.monotonic())
        self._bytes += arrival.size
        self.waiting.put(arrival)

    async def gather(self, snippet_end: float, tick_seconds: float) -> None:
        """Let a live camera's packets collect, since a trip to the decoder costs the event loop
        more than a packet does. The snippet ends at `snippet_end` by the source's clock. Its last
        packet, and the one before, go at once, so that the last finds the decoder free."""
        items = self.waiting.items

        def is_enough() -> bool:
            newest = items[-1].video
            if not (isinstance(newest, Packet) and newest.pts is not None and self._step > 0):
                return True
            is_near = (newest.pts + 2.5 * self._step) * tick_seconds > snippet_end
            return is_near or len(items) >= GATHERED_PACKETS

        if self._live and len(items) == 1 and not self._reorders and not is_enough():
            await self.waiting.until(is_enough)
            ready_at = time.monotonic() if self.waiting.ended else items[-1].at
            for arrival in items:  # they have waited for the camera, and not for the server
                arrival.at = ready_at

    def take_batch(self) -> list[Arrival]:
        """A few items to decode. A keyframe starts a batch, so a decoder can change there."""
        items = self.waiting.items
        if self._live and items[0].size and time.monotonic() - items[0].at > self._max_lag_seconds:
            self._shed()
        batch = [self._take()]
        # Skipped items cost nothing, so any number of them go at once.
        while items and not items[0].is_keyframe:
            if len(batch) >= BATCH_ITEMS and not isinstance(items[0].video, Skipped):
                break
            batch.append(self._take())
        return batch

    def _take(self) -> Arrival:
        self._bytes -= self.waiting.items[0].size
        return self.waiting.take()

    def _has_room(self) -> bool:
        most_items, most_bytes = self._limits
        return len(self.waiting.items) < most_items and self._bytes < most_bytes

    def _shed(self) -> None:
        """Skip to the newest keyframe if it is fresh, or else to the next one that arrives."""
        items = list(self.waiting.items)
        fresh_since = time.monotonic() - self._max_lag_seconds / 2
        keyframes = (
            i for i, item in enumerate(items) if item.is_keyframe and item.at > fresh_since
        )
        for arrival in items[: max(keyframes, default=0) or len(items)]:
            if isinstance(arrival.video, Packet | RawFrame):
                self._bytes -= arrival.size
                arrival.video = Skipped(replace(arrival.video, data=b""))

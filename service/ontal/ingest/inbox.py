"""Video that has arrived and waits for its decoder."""

import time
from dataclasses import dataclass, replace

from ontal.ingest.worker_jobs import Skipped, Video
from ontal.mailbox import Mailbox
from ontal_models.video.packets import CodecConfig, Packet, RawFrame

BATCH_ITEMS = 8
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

    async def put(self, video: Video) -> None:
        most_items, most_bytes = self._limits
        if self._live and self._bytes >= most_bytes:
            self._shed()
        await self.waiting.until(
            lambda: len(self.waiting.items) < most_items and self._bytes < most_bytes
        )
        if isinstance(video, Packet) and video.audio:  # only clips use it
            video = replace(video, audio=())
        arrival = Arrival(video, time.monotonic())
        self._bytes += arrival.size
        self.waiting.put(arrival)

    def take_batch(self) -> list[Arrival]:
        """A few items to decode. A keyframe starts a batch, so a decoder can change there."""
        items = self.waiting.items
        if self._live and items[0].size and time.monotonic() - items[0].at > self._max_lag_seconds:
            self._shed()
        batch = [self.waiting.take()]
        # Skipped items cost nothing, so any number of them go at once.
        while items and not items[0].is_keyframe:
            if len(batch) >= BATCH_ITEMS and not isinstance(items[0].video, Skipped):
                break
            batch.append(self.waiting.take())
        self._bytes -= sum(arrival.size for arrival in batch)
        return batch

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

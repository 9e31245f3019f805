"""One stream's state on the device. Its methods run on the engine's thread."""

import random
import struct
import time
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch

from ontal.engine.models import LoadedModel
from ontal.engine.work import BRIDGED_SNIPPETS, Handover
from ontal_models.backbones.backbone import ClipHistory
from ontal_models.oat.detections import Detection, StreamOptions
from ontal_models.video.snippets import Gap

# A fast file is also saved by its own time, or its sender would have to keep too much of it.
MOST_UNSAVED_SNIPPETS = 128
# Bridged snippets, and the size of the last feature. That feature and the detector's state follow.
HEADER = struct.Struct("<II")
CLOSED = -1  # in place of a slot


@dataclass(frozen=True)
class Successor:
    """A promoted version, waiting for the current action to end."""

    model: LoadedModel
    deadline: float


class Track:
    def __init__(self, model: LoadedModel, options: StreamOptions, saved: bytes = b"") -> None:
        self.model = model
        self.options = options
        self.history = ClipHistory()
        self.successor: Successor | None = None
        self.slot = CLOSED
        self.feature = np.empty(0, np.float32)  # the newest
        # What a successor's queue begins with. A checkpoint does not hold it.
        self._recent: deque[np.ndarray] = deque(maxlen=model.manifest.network.queue_length)
        self._idle = not saved  # known only while a successor waits
        self._saved = saved
        self._saved_at = time.monotonic()
        # Streams that open together, as after a restart, must not all be saved together.
        self._share_of_interval = random.random()
        self._unsaved_snippets = 0
        self._bridged = 0

    def restore(self) -> None:
        """Take up the saved state, before the first work."""
        if self._saved:
            saved, self._saved = self._saved, b""
            self._bridged, width = HEADER.unpack_from(saved)
            self.feature = np.frombuffer(saved, "<f4", width, HEADER.size)
            self.slot = self.model.detector.restore(self.options, saved[HEADER.size + 4 * width :])
            self._idle = bool(self.successor) and self.model.detector.is_idle(self.slot)

    def is_due(self, now: float, seconds: float) -> bool:
        share = self._share_of_interval
        is_old = now - self._saved_at >= seconds * share
        return is_old or self._unsaved_snippets >= MOST_UNSAVED_SNIPPETS * share

    def save(self) -> bytes:
        self._saved_at, self._unsaved_snippets, self._share_of_interval = time.monotonic(), 0, 1
        if self.slot == CLOSED:
            return b""
        header = HEADER.pack(self._bridged, len(self.feature))
        return header + self.feature.astype("<f4").tobytes() + self.model.detector.save(self.slot)

    def due_successor(self) -> LoadedModel | None:
        successor = self.successor  # read once, since the event loop sets it
        if successor and (self._idle or time.monotonic() >= successor.deadline):
            return successor.model if successor.model is not self.model else None
        return None

    def hand_over(self, seconds: float) -> Handover | None:
        """Move to a promoted version that reads the same features, keeping the queue."""
        successor = self.due_successor()
        if successor is None or not successor.reads_like(self.model):
            return None
        slot, recent = CLOSED, deque(self._recent, successor.manifest.network.queue_length)
        if self.slot != CLOSED:
            rows = torch.from_numpy(np.array(recent)) if recent else None
            slot = successor.detector.open(self.options, seconds, recent_features=rows)
        handover = Handover(self.model.manifest, self.close())
        self.model, self.slot, self._recent = successor, slot, recent
        return handover

    def take(self, feature: np.ndarray, start_seconds: float) -> None:
        """Get ready for a step on this feature."""
        if self.slot == CLOSED:
            self.slot = self.model.detector.open(self.options, start_seconds)
        self.feature, self._bridged = feature, 0

    def bridge(self, gap: Gap) -> int | None:
        """How often to repeat the last feature over a short gap. None for a long one."""
        stride = self.model.manifest.recipe.stride_seconds
        missing = round((gap.end_seconds - gap.start_seconds) / stride)
        self._bridged += missing
        return None if self.slot == CLOSED or self._bridged > BRIDGED_SNIPPETS else missing

    def stepped(self) -> None:
        self._recent.append(self.feature)
        self._unsaved_snippets += 1
        self._idle = bool(self.successor) and self.model.detector.is_idle(self.slot)

    def close(self, end_seconds: float | None = None) -> list[Detection]:
        slot, self.slot, self._idle = self.slot, CLOSED, True
        self._recent.clear()
        return [] if slot == CLOSED else self.model.detector.close(slot, end_seconds)

"""One stream's state on the device. Its methods run on the engine's thread."""

import struct
import time
from dataclasses import dataclass

import numpy as np
import torch

from ontal.engine.models import LoadedModel
from ontal.engine.work import BRIDGED_SNIPPETS, Handover, Outcome
from ontal_models.backbones.backbone import ClipHistory
from ontal_models.oat.detections import Detection, StreamOptions
from ontal_models.video.snippets import Gap

# A fast file is also saved by its own time, or its sender would have to keep too much of it.
MOST_UNSAVED_SNIPPETS = 128
# Bridged snippets, and the size of the last feature. That feature and the detector's state follow.
HEADER = struct.Struct("<II")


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
        self.idle = not saved
        self._saved = saved
        self._saved_at = time.monotonic()
        self._unsaved_snippets = 0
        self._slot: int | None = None
        self._last_feature: torch.Tensor | None = None
        self._bridged = 0

    def restore(self) -> None:
        """Take up the saved state, before the first work."""
        saved, self._saved = self._saved, b""
        if saved:
            self._bridged, width = HEADER.unpack_from(saved)
            feature = np.frombuffer(saved, "<f4", width, HEADER.size)
            self._slot = self.model.detector.restore(self.options, saved[HEADER.size + 4 * width :])
            self._last_feature = torch.tensor(feature, device=self.model.device)
            self.idle = self.model.detector.is_idle(self._slot)

    def is_due(self, seconds: float) -> bool:
        is_old = time.monotonic() - self._saved_at >= seconds
        return is_old or self._unsaved_snippets >= MOST_UNSAVED_SNIPPETS

    def save(self) -> bytes:
        self._saved_at, self._unsaved_snippets = time.monotonic(), 0
        if self._slot is None or self._last_feature is None:
            return b""
        feature = self._last_feature.cpu().numpy().astype("<f4")
        header = HEADER.pack(self._bridged, len(feature))
        return header + feature.tobytes() + self.model.detector.save(self._slot)

    def due_successor(self) -> LoadedModel | None:
        successor = self.successor  # read once, since the event loop sets it
        if successor and (self.idle or time.monotonic() >= successor.deadline):
            return successor.model if successor.model is not self.model else None
        return None

    def hand_over(self, seconds: float) -> Handover | None:
        """Move to a promoted version that reads the same features, keeping the queue."""
        successor = self.due_successor()
        if successor is None or not successor.reads_like(self.model):
            return None
        slot = None
        if self._slot is not None:
            recent = self.model.detector.recent_features(self._slot)
            slot = successor.detector.open(self.options, seconds, recent_features=recent)
        handover = Handover(self.model.manifest, self.close())
        self.model, self._slot = successor, slot
        return handover

    def slot_at(self, seconds: float) -> int:
        if self._slot is None:
            self._slot = self.model.detector.open(self.options, seconds)
        return self._slot

    def stepped(self, feature: torch.Tensor) -> None:
        assert self._slot is not None
        self._last_feature, self._bridged = feature, 0
        self._unsaved_snippets += 1
        self.idle = self.model.detector.is_idle(self._slot)

    def cross(self, gap: Gap) -> Outcome:
        """Repeat the last feature over a short gap. A long one closes the open actions."""
        manifest = self.model.manifest
        missing = round((gap.end_seconds - gap.start_seconds) / manifest.recipe.stride_seconds)
        self._bridged += missing
        if self._slot is None or self._last_feature is None or self._bridged > BRIDGED_SNIPPETS:
            return Outcome(gap, manifest, self.close())
        detections = []
        for _ in range(missing):
            [step] = self.model.detector.step([self._slot], self._last_feature[None])
            detections += step.detections
        return Outcome(gap, manifest, detections)

    def close(self, end_seconds: float | None = None) -> list[Detection]:
        slot, self._slot, self.idle = self._slot, None, True
        return [] if slot is None else self.model.detector.close(slot, end_seconds)

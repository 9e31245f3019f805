"""The detector step: features in, detections out. It knows no clock, socket or store."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ontal_models.cuda_graphs import BucketedGraphs
from ontal_models.devices import Compute
from ontal_models.oat.checkpoints import Checkpoint
from ontal_models.oat.detections import Detection, Step, StreamOptions
from ontal_models.oat.tracker import Tracker, TrackerState, class_thresholds
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import WEIGHTS_FILE
from ontal_models.standardisation import Standardise


class StepHead(Protocol):
    """See `Head`."""

    def project(self, standardised: Tensor, /) -> Tensor: ...

    def __call__(self, queues: Tensor, histories: Tensor, /) -> tuple[Tensor, Tensor, Tensor]: ...


class StepModel(Protocol):
    """A trained model, or one made from the names of actions."""

    manifest: Manifest
    standardise: Standardise

    def head_on(self, compute: Compute) -> StepHead: ...


@dataclass
class _Stream:
    tracker: Tracker
    snippets: int = 0  # written to its ring, which holds snippet i at i % queue length


class Detector:
    """Every stream's state is one row of preallocated tensors, which double as streams come."""

    @torch.inference_mode()
    def __init__(self, model: StepModel, compute: Compute) -> None:
        self._manifest = manifest = model.manifest
        self._weights = manifest.checksums.get(WEIGHTS_FILE, manifest.reference)
        self._device = device = compute.device
        self._standardise = deepcopy(model.standardise).to(device)
        self._head = model.head_on(compute)
        self._advance = BucketedGraphs(self._head)

        self._length = manifest.network.queue_length
        self._blank = self._head.project(torch.zeros(manifest.recipe.width, device=device))
        self._queues = self._blank.new_zeros(0, self._length, *self._blank.shape)
        self._features = torch.zeros(0, self._length, manifest.recipe.width, device=device)
        self._histories = self._features.new_zeros(
            0, len(manifest.classes), manifest.decoding.history
        )
        self._streams: dict[int, _Stream] = {}
        self._free: list[int] = []

    @torch.inference_mode()
    def open(
        self,
        options: StreamOptions,
        start_seconds: float = 0.0,
        recent_features: Tensor | None = None,
    ) -> int:
        """Start a stream and return its slot. `recent_features` lie just before its start."""
        slot = self._claim(options, TrackerState(start_seconds))
        self._queues[slot] = self._blank
        self._histories[slot] = 0
        if recent_features is not None:
            recent = recent_features[-self._length :].to(self._features)
            self._streams[slot].snippets = len(recent)
            self._features[slot, : len(recent)] = recent
            self._queues[slot, : len(recent)] = self._head.project(self._standardise(recent))
        return slot

    @torch.inference_mode()
    def step(self, slots: Sequence[int], features: Tensor) -> list[Step]:
        """Take the next snippet [streams, width] of each slot."""
        features = features.to(self._features)
        projected = self._head.project(self._standardise(features))
        rows, scores = self._run(slots, features, projected)
        return [
            self._streams[slot].tracker.step(rows[i], scores[i]) for i, slot in enumerate(slots)
        ]

    @torch.inference_mode()
    def close(self, slot: int, end_seconds: float | None = None) -> list[Detection]:
        """Emit what is still open, and free the slot."""
        try:
            nothing = torch.zeros_like(self._features[0, :1])
            blank_steps = [
                self._run([slot], nothing, self._blank[None])[0][0]
                for _ in range(self._manifest.network.closing_steps)
            ]
            return self._streams[slot].tracker.finish(blank_steps, end_seconds)
        finally:
            del self._streams[slot]
            self._free.append(slot)

    def is_idle(self, slot: int) -> bool:
        return self._streams[slot].tracker.idle

    def recent_features(self, slot: int) -> Tensor:
        """The queue's features, oldest first, for `open` on a model of the same recipe."""
        snippets = self._streams[slot].snippets
        places = torch.arange(max(0, snippets - self._length), snippets, device=self._device)
        return self._features[slot, places % self._length]

    def save(self, slot: int) -> bytes:
        stream = self._streams[slot]
        queue = self._queues[slot].roll(-stream.snippets, 0)
        return Checkpoint(self._weights, stream.tracker.state, queue, self._histories[slot]).dump()

    @torch.inference_mode()
    def restore(self, options: StreamOptions, state: bytes) -> int:
        """Go on exactly where `save` was called. Only `recent_features` starts afresh."""
        checkpoint = Checkpoint.load(state, self._weights)
        slot = self._claim(options, checkpoint.tracker)
        self._queues[slot] = checkpoint.queue
        self._histories[slot] = checkpoint.histories
        return slot

    def _claim(self, options: StreamOptions, state: TrackerState) -> int:
        manifest = self._manifest
        tracker = Tracker(
            manifest.classes,
            manifest.network.window,
            manifest.decoding,
            manifest.recipe.stride_seconds,
            class_thresholds(manifest.classes, manifest.threshold, options),
            options.early,
            state,
        )
        if not self._free:
            self._grow()
        slot = self._free.pop()
        self._streams[slot] = _Stream(tracker)
        return slot

    def _run(
        self, slots: Sequence[int], features: Tensor, projected: Tensor
    ) -> tuple[np.ndarray, np.ndarray]:
        written = [self._streams[slot].snippets for slot in slots]
        indices, newest = torch.tensor([list(slots), written], device=self._device)
        oldest_first = newest[:, None] + torch.arange(1, self._length + 1, device=self._device)
        self._features[indices, newest % self._length] = features
        self._queues[indices, newest % self._length] = projected
        rows, scores, self._histories[indices] = self._advance(
            self._queues[indices[:, None], oldest_first % self._length], self._histories[indices]
        )
        for slot in slots:
            self._streams[slot].snippets += 1
        return rows.cpu().numpy(), scores.cpu().numpy()

    def _grow(self) -> None:
        size = len(self._queues)
        added = max(size, 4)
        self._queues, self._features, self._histories = (
            torch.cat([state, state.new_zeros(added, *state.shape[1:])])
            for state in (self._queues, self._features, self._histories)
        )
        self._free.extend(reversed(range(size, size + added)))

"""The detector step: features in, detections out. It knows no clock, socket or store."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ontal_models.cuda_graphs import BucketedGraphs, bucket_sizes
from ontal_models.devices import Compute
from ontal_models.oat.checkpoints import Checkpoint
from ontal_models.oat.detections import Detection, Step, StreamOptions
from ontal_models.oat.head import ROW_WIDTH
from ontal_models.oat.tracker import Tracker, TrackerState, class_thresholds
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import WEIGHTS_FILE
from ontal_models.standardisation import Standardise

MOST_STREAMS_A_STEP = 1024  # that CUDA graphs are recorded for in advance


class StepHead(Protocol):
    """See `SteppingHead`."""

    empty_carry: Tensor

    def project(self, standardised: Tensor, carries: Tensor, /) -> tuple[Tensor, Tensor]: ...

    def __call__(self, queues: Tensor, histories: Tensor, /) -> tuple[Tensor, Tensor, Tensor]: ...


class StepModel(Protocol):
    """A trained model, or one made from the names of actions."""

    manifest: Manifest
    standardise: Standardise

    def head_on(self, compute: Compute) -> StepHead: ...


@dataclass
class _Stream:
    tracker: Tracker
    snippets: int = 0  # written to its ring, which holds snippet i at i % its length


class Detector:
    """Every stream's state is one row of preallocated tensors, which double as streams come."""

    @torch.inference_mode()
    def __init__(self, model: StepModel, compute: Compute) -> None:
        self._manifest = manifest = model.manifest
        self._weights = manifest.checksums.get(WEIGHTS_FILE, manifest.reference)
        self._device = device = compute.device
        self._standardise = deepcopy(model.standardise).to(device)
        self._head = model.head_on(compute)
        self._project = BucketedGraphs(self._head.project)
        self._advance = BucketedGraphs(partial(_advance, self._head))

        self._window, self._length = manifest.network.window, manifest.network.queue_length
        self._no_video = torch.zeros(self._length, manifest.recipe.width, device=device)
        self._blank = self._state_after(self._no_video)
        self._queues, self._carries = (state.new_zeros(0, *state.shape) for state in self._blank)
        self._histories = self._no_video.new_zeros(
            0, len(manifest.classes), manifest.decoding.history
        )
        self._streams: dict[int, _Stream] = {}
        self._free: list[int] = []
        if device.type == "cuda":
            self._record_graphs()

    @torch.inference_mode()
    def open(
        self,
        options: StreamOptions,
        start_seconds: float = 0.0,
        recent_features: Tensor | None = None,
    ) -> int:
        """Start a stream and return its slot. `recent_features` lie just before its start."""
        slot = self._claim(options, TrackerState(start_seconds))
        self._queues[slot], self._carries[slot] = self._blank
        self._histories[slot] = 0
        if recent_features is not None:
            recent = recent_features[-self._length :].to(self._no_video)
            self._streams[slot].snippets = count = len(recent)
            seen = torch.cat([self._no_video[count:], self._standardise(recent)])
            queue, self._carries[slot] = self._state_after(seen)
            self._queues[slot] = queue.roll(count, 0)
        return slot

    @torch.inference_mode()
    def step(self, slots: Sequence[int], features: Tensor) -> list[Step]:
        """Take the next snippet [streams, width] of each slot."""
        rows, scores = self._run(slots, self._standardise(features.to(self._no_video)))
        scores = self._manifest.decoding.snippet_calibration(scores)
        return [
            self._streams[slot].tracker.step(rows[i], scores[i]) for i, slot in enumerate(slots)
        ]

    @torch.inference_mode()
    def close(self, slot: int, end_seconds: float | None = None) -> list[Detection]:
        """Emit what is still open, and free the slot."""
        try:
            nothing, steps = self._no_video[:1], self._manifest.network.closing_steps
            blank_steps = [self._run([slot], nothing)[0][0] for _ in range(steps)]
            return self._streams[slot].tracker.finish(blank_steps, end_seconds)
        finally:
            del self._streams[slot]
            self._free.append(slot)

    def is_idle(self, slot: int) -> bool:
        return self._streams[slot].tracker.idle

    def save(self, slot: int) -> bytes:
        stream = self._streams[slot]
        queue = self._queues[slot].roll(-stream.snippets, 0)
        tensors = queue, self._carries[slot], self._histories[slot]
        return Checkpoint(self._weights, stream.tracker.state, *tensors).dump()

    @torch.inference_mode()
    def restore(self, options: StreamOptions, state: bytes) -> int:
        """Go on exactly where `save` was called."""
        checkpoint = Checkpoint.load(state, self._weights)
        slot = self._claim(options, checkpoint.tracker)
        self._queues[slot], self._carries[slot] = checkpoint.queue, checkpoint.carry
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

    def _state_after(self, standardised: Tensor) -> tuple[Tensor, Tensor]:
        """The queue, oldest first, and the carry, after a whole queue length of snippets."""
        entries, carries = self._head.project(standardised[None], self._head.empty_carry[None])
        return entries[0, -self._window :], carries[0]

    def _run(self, slots: Sequence[int], standardised: Tensor) -> tuple[np.ndarray, np.ndarray]:
        written = [self._streams[slot].snippets for slot in slots]
        indices, newest = torch.from_numpy(np.array([slots, written])).to(self._device)
        ages = torch.arange(1, self._window + 1, device=self._device)
        oldest_first = indices[:, None] * self._window + (newest[:, None] + ages) % self._window
        queues = self._queues.flatten(0, 1)
        carries = self._carries.index_select(0, indices)
        entries, carries = self._project(standardised[:, None], carries)
        self._carries.index_copy_(0, indices, carries)
        queues.index_copy_(0, oldest_first[:, -1], entries[:, 0])
        windows = queues.index_select(0, oldest_first.flatten()).unflatten(0, oldest_first.shape)
        results, self._histories[indices] = self._advance(windows, self._histories[indices])
        for slot in slots:
            self._streams[slot].snippets += 1
        on_host = results.cpu().numpy()
        return on_host[..., 1:].reshape(*on_host.shape[:2], -1, ROW_WIDTH), on_host[..., 0]

    def _record_graphs(self) -> None:
        """Now, and not on a stream's time."""
        nothing = self._no_video[:1], self._blank[1], self._blank[0]
        histories = self._histories.new_zeros(self._histories.shape[1:])
        for size in bucket_sizes(MOST_STREAMS_A_STEP):
            features, carries, windows = (each.expand(size, *each.shape) for each in nothing)
            self._project(features, carries)
            self._advance(windows, histories.expand(size, *histories.shape))

    def _grow(self) -> None:
        size = len(self._queues)
        added = max(size, 4)
        self._queues, self._carries, self._histories = (
            torch.cat([state, state.new_zeros(added, *state.shape[1:])])
            for state in (self._queues, self._carries, self._histories)
        )
        self._free.extend(reversed(range(size, size + added)))


def _advance(head: StepHead, windows: Tensor, histories: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's snippet score goes before its rows, for a single copy to the host."""
    rows, scores, histories = head(windows, histories)
    return torch.cat([scores[..., None], rows.flatten(2)], dim=-1), histories

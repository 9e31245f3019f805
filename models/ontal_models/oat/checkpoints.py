"""One stream's detector state as bytes: safetensors, with the tracker's state as JSON inside."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from ontal_models.errors import InputError
from ontal_models.oat.tracker import TrackerState

TENSORS = ("queue", "carry", "histories")


class _Facts(BaseModel):
    format_version: Literal[1] = 1
    weights: str
    tracker: TrackerState


@dataclass(frozen=True)
class Checkpoint:
    weights: str  # identifies the model, since the queue holds its projections
    tracker: TrackerState
    queue: Tensor  # oldest first
    carry: Tensor
    histories: Tensor

    def dump(self) -> bytes:
        text = _Facts(weights=self.weights, tracker=self.tracker).model_dump_json()
        arrays = {name: getattr(self, name).float().cpu().contiguous().numpy() for name in TENSORS}
        # Not safetensors.torch, which keeps a ctypes class forever for each size that it saves.
        return safetensors.numpy.save({"facts": np.frombuffer(text.encode(), np.uint8), **arrays})

    @classmethod
    def load(cls, state: bytes, weights: str) -> Self:
        try:
            tensors = safetensors.torch.load(state)
            facts = _Facts.model_validate_json(tensors["facts"].numpy().tobytes())
            checkpoint = cls(facts.weights, facts.tracker, *(tensors[name] for name in TENSORS))
        except (safetensors.SafetensorError, KeyError, ValidationError):
            raise InputError("The stream's checkpoint is damaged, or from a newer ontal.") from None
        if checkpoint.weights != weights:
            raise InputError("The stream's checkpoint was made with another model.")
        return checkpoint

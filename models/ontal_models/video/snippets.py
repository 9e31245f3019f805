"""What a decoded stream turns into: snippets, and gaps where there are none."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import torch

# Upright RGB, uint8 [size, size, 3]: an array, or a CUDA tensor when NVDEC decoded it.
Picture: TypeAlias = "np.ndarray | torch.Tensor"


@dataclass(frozen=True, slots=True)
class Snippet:
    """One stride of a stream, from `index * stride` to `end_seconds`."""

    index: int
    end_seconds: float
    # Oldest first. Only those that the last snippet lacked: a whole clip at the start and after
    # a gap. A picture that is shown twice is the same object twice.
    pictures: tuple[Picture, ...]
    source_seconds: float  # the source's own clock at `end_seconds`


@dataclass(frozen=True, slots=True)
class Gap:
    """Whole strides that have no snippet. Snippets and gaps together tile a stream."""

    start_seconds: float
    end_seconds: float
    reason: str

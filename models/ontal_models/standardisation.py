import torch
from torch import Tensor, nn

# A feature that never varied in training would otherwise swamp all the others once it does.
MAX_DEVIATIONS = 10.0


class Standardise(nn.Module):
    """Zero mean and unit variance over the training set, so that zero stands for no video."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, limit: float = MAX_DEVIATIONS) -> None:
        super().__init__()
        self._limit = limit
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.deviation).clamp(-self._limit, self._limit)

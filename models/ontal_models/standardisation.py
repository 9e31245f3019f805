import torch
from torch import Tensor, nn

# A feature that never varied in training would otherwise swamp all the others once it does.
MAX_DEVIATIONS = 10.0
# Adam moves every weight alike, so a wider input would move the first layer's output faster.
PLAIN_WIDTH = 96


class Standardise(nn.Module):
    """Equal variance and zero mean over the training set, so that zero stands for no video."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, active: bool = True) -> None:
        super().__init__()
        self._active = active
        self._gain = min(1.0, (PLAIN_WIDTH / width) ** 0.5)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        if not self._active:
            return features
        deviations = (features - self.mean).div_(self.deviation)
        return deviations.clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS).mul_(self._gain)

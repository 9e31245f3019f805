"""The small networks that judge proposals. Both are shared by all classes."""

import torch
from torch import Tensor, nn

from ontal_models.oat.proposals import CUES, Proposals


class Scorer(nn.Module):
    """The logit of a proposal being right, from its cues."""

    def __init__(self) -> None:
        super().__init__()
        self.direct = nn.Linear(CUES, 1)
        self.correction = nn.Sequential(nn.Linear(CUES, 16), nn.GELU(), nn.Linear(16, 1))

    def forward(self, cues: Tensor) -> Tensor:
        return (self.direct(cues) + self.correction(cues))[..., 0]


class SuppressNet(nn.Module):
    """The logit of emitting now, rather than waiting for a better proposal."""

    def __init__(self, history: int, hidden: int, cues: bool) -> None:
        super().__init__()
        self.hidden = nn.Linear(history + cues * (history + 1 + CUES), hidden)
        self.output = nn.Linear(hidden, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.hidden(inputs).relu())[..., 0]


def gate_inputs(histories: Tensor, proposals: Proposals) -> Tensor:
    """[steps, classes, anchors, inputs], from each class's history [steps, classes, length].

    The paper's network sees the standardised history alone, which hides how high the scores are
    and which proposal is meant. A model with cues adds both.
    """
    histories = histories[:, :, None].expand(*proposals.scores.shape, -1)
    standardised = nn.functional.layer_norm(histories, histories.shape[-1:])
    if not proposals.cues.shape[-1]:
        return standardised
    return torch.cat([standardised, histories, proposals.scores[..., None], proposals.cues], -1)

"""All that a step computes on the device: from queues of snippets to gated proposals."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from ontal_models.calibration import Calibration
from ontal_models.oat.network import OatNetwork, Observation
from ontal_models.oat.proposals import Proposals, propose, suppress_overlaps
from ontal_models.oat.shape import NetworkShape
from ontal_models.oat.suppress_net import Scorer, SuppressNet, gate_inputs

Mode = Literal["completion", "early"]
MODES: tuple[Mode, ...] = ("completion", "early")


class ModeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # None if the model has no SuppressNet for this mode, so that the first proposal wins.
    gate_threshold: float | None = Field(default=0.7, ge=0, le=1)
    calibration: Calibration = Calibration()


class Decoding(BaseModel):
    """How a network's outputs become instances."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    refine_boundaries: bool = True
    # Snippets added at each end of an instance: overlap suffers less from too long than too short.
    margin: float = Field(default=0.25, ge=0, le=4)
    proposal_floor: float = Field(default=0.02, ge=0, le=1)
    history: int = Field(default=8, ge=2, le=1024)
    gate_width: int = Field(default=32, ge=1, le=4096)
    completion: ModeSettings = ModeSettings()
    early: ModeSettings = ModeSettings()
    snippet_calibration: Calibration = Calibration()

    def mode(self, name: Mode) -> ModeSettings:
        return self.early if name == "early" else self.completion


class Head(nn.Module):
    """One OAT network or the mean of several, with the scorer and a SuppressNet for each mode."""

    anchors: Tensor

    def __init__(self, members: Sequence[OatNetwork], decoding: Decoding) -> None:
        super().__init__()
        self.shape: NetworkShape = members[0].shape
        self.decoding = decoding
        self._members = list(members)
        self.members = nn.ModuleList(members)
        self.register_buffer("anchors", torch.tensor(self.shape.anchors).float(), persistent=False)
        has_cues = self.shape.hindsight > 0
        self.scorer = Scorer() if has_cues else None
        self.gates = nn.ModuleDict(
            {
                mode: SuppressNet(decoding.history, decoding.gate_width, has_cues)
                for mode in MODES
                if decoding.mode(mode).gate_threshold is not None
            }
        )

    def project(self, standardised: Tensor) -> Tensor:
        """[..., feature width] to [..., members, width]"""
        features = standardised.to(self._members[0].anchor_tokens.dtype)
        return torch.stack([member.project(features) for member in self._members], dim=-2)

    def observe(self, queues: Tensor) -> tuple[Proposals, Tensor]:
        """Raw proposals and the newest snippets' scores; [streams, snippets, members, width]."""
        views = [member.observe(queues[:, :, i]) for i, member in enumerate(self._members)]
        seen = Observation(*(torch.stack(part).mean(0) for part in zip(*views, strict=True)))
        proposals = propose(self.shape, self.anchors, seen, self.decoding.refine_boundaries)
        if self.shape.hindsight:
            return proposals, seen.snippet_logits[:, -1].sigmoid()
        return proposals, seen.probabilities[:, 0]

    def rank(self, proposals: Proposals) -> Proposals:
        """Score the proposals, and keep those that survive NMS."""
        floor = self.decoding.proposal_floor
        if self.scorer is not None:
            scores = self.scorer(proposals.cues).sigmoid() * (proposals.scores > floor)
            proposals = proposals._replace(scores=scores)
        return suppress_overlaps(proposals, floor)

    def gate(self, proposals: Proposals, histories: Tensor) -> Tensor:
        """Rows of start, end, score and each mode's gate: [steps, classes, anchors, 5]."""
        inputs = gate_inputs(histories, proposals)
        gates = [
            self.gates[mode](inputs).sigmoid()
            if mode in self.gates
            else torch.ones_like(proposals.scores)
            for mode in MODES
        ]
        return torch.stack([proposals.starts, proposals.ends, proposals.scores, *gates], dim=-1)

    def forward(self, queues: Tensor, histories: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step of each stream: its gated proposals, snippet scores and shifted histories."""
        proposals, snippet_scores = self.observe(queues)
        proposals = self.rank(proposals)
        histories = torch.cat([histories[..., 1:], proposals.scores[..., :1]], dim=-1)
        return self.gate(proposals, histories), snippet_scores, histories

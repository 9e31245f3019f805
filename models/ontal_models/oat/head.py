"""All that a step computes on the device: from queues of snippets to gated proposals."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from ontal_models.oat.decoding import MODES, Decoding
from ontal_models.oat.network import OatNetwork, Observation
from ontal_models.oat.proposals import Proposals, propose, suppress_overlaps
from ontal_models.oat.shape import NetworkShape
from ontal_models.oat.suppress_net import Scorer, SuppressNet, gate_inputs

ROW_WIDTH = 3 + len(MODES)


class Head(nn.Module):
    """One OAT network or the mean of several, with the scorer and a SuppressNet for each mode."""

    anchors: Tensor

    def __init__(self, members: Sequence[OatNetwork], decoding: Decoding) -> None:
        super().__init__()
        self.shape: NetworkShape = members[0].shape
        self.decoding = decoding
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

    @property
    def networks(self) -> list[OatNetwork]:
        return cast(list[OatNetwork], list(self.members))

    def project(self, standardised: Tensor) -> Tensor:
        """[..., feature width] to [..., members, width]"""
        return torch.stack([member.project(standardised) for member in self.networks], dim=-2)

    def observe(self, queues: Tensor) -> tuple[Proposals, Tensor]:
        """Raw proposals and the newest snippets' scores; [streams, snippets, members, width]."""
        views = [member.observe(queues[:, :, i]) for i, member in enumerate(self.networks)]
        return self.agree(Observation(*map(torch.stack, zip(*views, strict=True))))

    def agree(self, views: Observation) -> tuple[Proposals, Tensor]:
        """The same, from what each member observed."""
        seen = Observation(*(part.mean(0) for part in views))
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

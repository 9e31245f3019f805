"""A trained head as the detector runs it: what `Head` computes, with no work done twice."""

from copy import deepcopy

import torch
from torch import Tensor

from ontal_models.devices import Compute
from ontal_models.oat.ensemble import stack_members
from ontal_models.oat.head import Head


class SteppingHead:
    """A queue holds the convolutions' outputs, and a carry the inputs that they still reach."""

    def __init__(self, head: Head, compute: Compute) -> None:
        shape = head.shape
        dtype = compute.dtype if compute.suits(shape.width) else torch.float32
        self._network = stack_members(head.networks).to(compute.device, dtype)
        self._head = deepcopy(head, {id(head.members): None}).to(compute.device).eval()
        self._reaches = [2 * dilation for dilation in shape.dilations]
        self._members = len(head.networks)
        self.empty_carry = self._network.anchor_tokens.new_zeros(
            self._members, sum(self._reaches), shape.width
        )

    def project(self, standardised: Tensor, carries: Tensor) -> tuple[Tensor, Tensor]:
        """Features [streams, snippets, F] to entries [streams, snippets, members, width]."""
        features = standardised.to(carries.dtype).expand(self._members, -1, -1, -1)
        snippets, carries = self._network.project(features), carries.transpose(0, 1)
        kept = [carries[:, :, :0]]
        older = carries.split(self._reaches, dim=2) if self._reaches else ()
        for convolution, carry in zip(self._network.convolutions, older, strict=True):
            inputs = torch.cat([carry, snippets], dim=2)
            kept.append(inputs[:, :, snippets.shape[2] :])
            snippets = convolution(inputs)
        return snippets.permute(1, 2, 0, 3), torch.cat(kept, dim=2).transpose(0, 1)

    def __call__(self, windows: Tensor, histories: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step of each stream: its gated proposals, snippet scores and shifted histories."""
        network, head = self._network, self._head
        views = network.observe_windows(windows.permute(2, 0, 1, 3), network.anchor_tokens)
        proposals, snippet_scores = head.agree(views)
        proposals = head.rank(proposals)
        histories = torch.cat([histories[..., 1:], proposals.scores[..., :1]], dim=-1)
        return head.gate(proposals, histories), snippet_scores, histories

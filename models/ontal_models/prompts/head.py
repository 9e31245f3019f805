"""What stands in for a trained head: proposals from how well the pictures match each phrase."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ontal_models.backbones.motion import PROFILE_RANKS, PROFILE_WIDTH
from ontal_models.oat.decoding import Decoding, ModeSettings
from ontal_models.oat.proposals import Proposals, suppress_overlaps
from ontal_models.oat.shape import NetworkShape
from ontal_models.oat.tracker import QUIET
from ontal_models.prompts import evidence
from ontal_models.prompts.evidence import AFTER, ANCHORS, BEFORE, LAG, PRESENT, Means, Spans

LOGIT_SCALE = 100.0
# With this hindsight, closing a stream feeds the blanks that bring a proposal to its very end.
SHAPE = NetworkShape(
    window=BEFORE + ANCHORS[-1] + AFTER, anchors=ANCHORS, dilations=(), hindsight=2 * AFTER
)
# There is no SuppressNet. The best proposal goes out once the match has gone quiet, or no more
# like it come. Early, the first with a score over one half does.
DECODING = Decoding(
    completion=ModeSettings(gate_threshold=1 - QUIET), early=ModeSettings(gate_threshold=0.5)
)


class PromptHead(nn.Module):
    """Has the methods of `oat.stepping.SteppingHead`, and no weights of its own."""

    empty_carry: Tensor
    actions: Tensor
    backgrounds: Tensor
    lengths: Tensor
    parts: Tensor  # [the four parts of Spans, anchors, window], 1 where a snippet belongs

    def __init__(self, actions: Tensor, backgrounds: Tensor) -> None:
        """Both are unit vectors from the text encoder, [phrases, embedding]."""
        super().__init__()
        lengths = torch.tensor(ANCHORS, dtype=torch.float32)
        starts, times = -AFTER - lengths[:, None], torch.arange(-SHAPE.window, 0)
        before = (times >= starts - BEFORE) & (times < starts)
        inside = (times >= starts) & (times < -AFTER)
        tail = inside & (times >= -2 * AFTER)
        after = (times >= -AFTER).expand_as(inside)
        self.register_buffer("empty_carry", torch.zeros(0))
        self.register_buffer("actions", actions)
        self.register_buffer("backgrounds", backgrounds)
        self.register_buffer("lengths", lengths)
        self.register_buffer("parts", torch.stack([before, inside, tail, after]).float())

    def project(self, features: Tensor, carries: Tensor) -> tuple[Tensor, Tensor]:
        """[..., feature width] to each action's match, the motion, and the pictures' embedding."""
        width = self.actions.shape[1]
        # The newest frames place an action better than the whole clip does.
        pictures = functional.normalize(features[..., width : 2 * width], dim=-1)
        background = (LOGIT_SCALE * pictures @ self.backgrounds.T).logsumexp(-1, keepdim=True)
        matches = LOGIT_SCALE * pictures @ self.actions.T - background
        motion = features[..., -PROFILE_WIDTH:][..., : len(PROFILE_RANKS)].mean(-1, keepdim=True)
        return torch.cat([matches, motion, pictures], dim=-1), carries

    def forward(self, queues: Tensor, histories: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step of each stream, from queues [streams, window, projected width].

        The histories hold no scores here, only how clearly each action under way began.
        """
        count, width = self.actions.shape
        matches, motion, pictures = queues.split([count, 1, width], dim=-1)
        seen = pictures.any(dim=-1, keepdim=True).float()  # a blank snippet is all zeros
        change = pictures.diff(dim=1).norm(dim=-1, keepdim=True) * seen[:, :-1]
        behind_rival = matches.amax(-1, keepdim=True) - matches
        salience = evidence.salience(matches, behind_rival, functional.pad(change, (0, 0, 1, 0)))

        def totals(values: Tensor) -> Tensor:
            return torch.einsum("swc,paw->psca", values * seen, self.parts)

        counts = totals(seen)
        means = [totals(x) / counts.clamp(min=1) for x in (matches, behind_rival, salience, motion)]
        before, inside, tail, after = map(Means, *means, counts)
        spans, onset = Spans(before, inside, tail, after, self.lengths), histories[..., -1:]
        scores = evidence.score(spans, onset)
        histories = evidence.remember_onset(spans, onset).expand_as(histories)

        newest = (matches[:, -AFTER:] - PRESENT).sigmoid() * seen[:, -AFTER:]
        is_over = 1 - newest.amax(dim=1)[..., None]
        return self._rows(scores, spans.may_grow, is_over), newest[:, -1], histories

    def _rows(self, scores: Tensor, may_grow: Tensor, is_over: Tensor) -> Tensor:
        """As from `Head.gate`: start, end, score, and the gate of each mode."""
        ends, floor = torch.full_like(scores, -AFTER - LAG), DECODING.proposal_floor
        starts, is_over = ends - self.lengths, is_over.expand_as(scores)
        # Once out, a proposal bars those like it or inside it as repeats. So a span that holds a
        # better one is dropped, and growing spans escape NMS to keep their fragments waiting.
        tight = scores * (scores >= scores.cummax(dim=-1).values)
        best = suppress_overlaps(Proposals(starts, ends, tight, tight[..., None]), floor)
        growing = scores * (may_grow & (scores > floor))
        rows = [
            (best.starts, best.ends, best.scores, is_over, best.scores),
            (starts, ends, growing, is_over, torch.zeros_like(scores)),
        ]
        return torch.cat([torch.stack(each, dim=-1) for each in rows], dim=2)

"""How strongly a span of snippets suggests an action. Every setting of the preview is here.

A match is the log of the odds of an action's phrase against the background phrases. It tells the
scene more than the moment, so a span must also stand out from what comes before and after it.
Lengths are in snippets. The settings were chosen on the training subsets of the benchmark.
"""

from typing import NamedTuple

import torch
from torch import Tensor

ANCHORS = (3, 4, 5, 6, 7, 9, 12, 16, 22, 30)
BEFORE, AFTER = 8, 2
# The pictures trail their snippet's end.
LAG = 0.5

ABSENT, PRESENT, STRONG = -1.0, 1.0, 3.0  # matches
STILL = -6.0  # the logarithm of motion
# A snippet is salient if it matches, no other action matches better, and its pictures change.
RIVAL_SALIENCE, CHANGE_SALIENCE = 0.5, 8.0
MOST_CHANGE = 0.6  # more is a cut
USUAL_LENGTH = 5.5
CLEAR_STEP = 3.0  # in salience
# An action that a stream's end cuts short has no fall to show.
FALL_AT_END = 4.0
EVEN_EVIDENCE = 0.28  # gives a score of 0.5


class Means(NamedTuple):
    """Over one part of each proposal, [streams, actions or 1, anchors]."""

    match: Tensor
    behind_rival: Tensor
    salience: Tensor
    motion: Tensor
    snippets: Tensor  # how many were seen; the means are zero where none was


def salience(match: Tensor, behind_rival: Tensor, change: Tensor) -> Tensor:
    return match - RIVAL_SALIENCE * behind_rival + CHANGE_SALIENCE * change.clamp(max=MOST_CHANGE)


class Spans(NamedTuple):
    """Each anchor's proposal, and what surrounds it."""

    before: Means
    inside: Means
    tail: Means  # the end of `inside`
    after: Means
    lengths: Tensor

    @property
    def rise(self) -> Tensor:
        rise = self.inside.salience - self.before.salience
        return torch.where(self.before.snippets > 0, rise, 0)

    @property
    def fall(self) -> Tensor:
        fall = self.inside.salience - self.after.salience
        return torch.where(self.after.snippets > 0, fall, FALL_AT_END)

    @property
    def onset(self) -> Tensor:
        """How clearly the action comes from nothing."""
        return (ABSENT - self.before.match).sigmoid() * (self.rise - CLEAR_STEP).sigmoid()

    @property
    def may_grow(self) -> Tensor:
        """Whether a span may be all that an episode has shown so far."""
        out_of_sight = (self.before.snippets == 0) | (self.lengths == ANCHORS[-1])
        begins = (self.onset > 0.25) | out_of_sight
        return begins & (self.inside.match > PRESENT)


def remember_onset(spans: Spans, earlier: Tensor) -> Tensor:
    """The clearest onset since each action was last absent, [streams, actions, 1]."""
    return spans.onset[..., :1].maximum(earlier) * (spans.inside.match[..., :1] > ABSENT)


def score(spans: Spans, earlier_onset: Tensor) -> Tensor:
    is_whole = spans.inside.snippets == spans.lengths
    evidence = (_peak(spans) + _episode(spans, earlier_onset)) * is_whole
    return evidence / (evidence + EVEN_EVIDENCE)


def _peak(spans: Spans) -> Tensor:
    """A short, lively moment in a scene that matches throughout: a shot in a basketball game."""
    usual = 0.5 - 2 * (spans.lengths / USUAL_LENGTH).log().abs().clamp(max=1)
    return (
        (0.35 * (spans.inside.match - PRESENT)).sigmoid()
        * (-0.2 * spans.inside.behind_rival).exp()
        * (0.3 * (spans.inside.motion - STILL)).sigmoid()
        * (0.2 * spans.rise.clamp(max=2) + usual).sigmoid()
        * (0.5 * spans.fall + usual).sigmoid()
    )


def _episode(spans: Spans, earlier_onset: Tensor) -> Tensor:
    """A match that clearly comes and goes, of any length: a fall in a quiet room."""
    before, inside, tail, after, lengths = spans
    # The start may lie before the stream's, or before the longest anchor's.
    is_gone = (ABSENT - after.match).sigmoid() * (after.snippets > 0)
    was_there = (before.match - PRESENT).sigmoid() * (lengths == ANCHORS[-1])
    onset = spans.onset.maximum(was_there * earlier_onset.maximum(is_gone))
    begins = torch.where(before.snippets > 0, onset, is_gone)
    lasts = (inside.match.minimum(tail.match) - ABSENT).sigmoid()
    ends = (spans.fall - CLEAR_STEP).sigmoid() * (STRONG - after.match).sigmoid()
    return 0.5 * begins * lasts * ends

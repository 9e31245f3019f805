"""What each fold's network says about the recordings that it never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from torch import Tensor

from ontal_models.oat.head import Head
from ontal_models.oat.proposals import Proposals
from ontal_models.oat.replay import observe_recording
from ontal_models.standardisation import Standardise
from ontal_models.training.examples import MAX_SNIPPETS, Example

# For each fold, so that time and memory stop growing with the footage.
MAX_STEPS = 8000
MAX_STEPS_TIMES_CLASSES = 160_000


@dataclass(frozen=True)
class HeldOut:
    example: Example | None  # None for several joined into one stream
    length: int
    segments: np.ndarray
    proposals: Proposals
    snippet_scores: Tensor


def observe_fold(
    head: Head,
    standardise: Standardise,
    fold: Sequence[Example],
    classes: int,
    rng: np.random.Generator,
) -> list[HeldOut]:
    """Each example alone, and the short ones also end to end, where no stream's end helps."""
    examples = list(_within(fold, min(MAX_STEPS, MAX_STEPS_TIMES_CLASSES // classes), rng))
    observed = [
        HeldOut(e, e.length, e.segments, *observe_recording(head, standardise, e.features))
        for e in examples
    ]
    short = [each for each in examples if each.length < 4 * head.shape.window]
    if len(short) > 1:
        short = list(_within(short, MAX_SNIPPETS, rng))
        short = [short[i] for i in rng.permutation(len(short))]
        starts = np.cumsum([0] + [each.length for each in short])
        segments = [
            e.segments + np.array([at, at, 0]) for e, at in zip(short, starts, strict=False)
        ]
        features = np.concatenate([np.array(each.features) for each in short])
        seen = observe_recording(head, standardise, features)
        observed.append(HeldOut(None, len(features), np.concatenate(segments), *seen))
    return observed


def _within(examples: Sequence[Example], steps: int, rng: np.random.Generator) -> Iterator[Example]:
    """All, if they fit. Otherwise a sample, by turns with and without an action."""
    if sum(each.length for each in examples) <= steps:
        yield from examples
        return
    parts = [part for each in examples for part in each.split(-(-each.length // 1024))]
    shuffled = [parts[i] for i in rng.permutation(len(parts))]
    busy = [each for each in shuffled if len(each.segments)]
    quiet = [each for each in shuffled if not len(each.segments)]
    for example in filter(None, chain.from_iterable(zip_longest(busy, quiet))):
        yield example
        steps -= example.length
        if steps <= 0:
            return

"""Dividing the examples, so that each is judged by networks that have not seen its scene."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ontal_models.labels.records import Labels
from ontal_models.training.examples import Example

# Guessing must leave enough groups to balance the folds with.
MIN_GUESSED_GROUPS = 12


def choose_groups(labels: Labels, given: Mapping[str, str]) -> dict[str, str]:
    """The stated groups. With none, names that differ only in their last part belong together."""
    stated = {video: given.get(video) or facts.group for video, facts in labels.videos.items()}
    if not any(stated.values()):
        guessed = {video: re.sub(r"(?<=.)[-_. ][^-_. ]+$", "", video) for video in stated}
        if len(set(guessed.values())) >= MIN_GUESSED_GROUPS:
            return guessed
    return {video: group or video for video, group in stated.items()}


def make_folds(
    examples: Sequence[Example], classes: int, count: int, rng: np.random.Generator
) -> list[list[Example]]:
    """Folds of whole groups, with each class's labels and the footage spread evenly over them.

    When there are too few groups, or one holds most of the actions, stretches of time stand in.
    """
    groups = _by_group(examples)
    actions = [sum(len(each.labels) for each in group) for group in groups]
    if len(groups) < count or max(actions) > sum(actions) / 2:
        parts = [part for each in examples for part in each.split(count)]
        groups = _by_group([replace(part, group=part.name) for part in parts])

    loads = np.array(
        [
            sum(np.append(np.bincount(e.labels, minlength=classes), e.length) for e in group)
            for group in groups
        ]
    )
    shares = loads / loads.sum(0).clip(1)
    folds: list[list[Example]] = [[] for _ in range(count)]
    filled = np.zeros((count, classes + 1))
    # The weightiest first, each where it adds least to what is already there.
    for index in np.argsort(-shares.max(1) * rng.uniform(1, 1.5, len(groups))):
        fold = int((filled @ shares[index]).argmin())
        folds[fold] += groups[index]
        filled[fold] += shares[index]
    return [fold for fold in folds if fold]


def without(folds: Sequence[Sequence[Example]], held_out: int | None) -> list[Example]:
    return [each for index, fold in enumerate(folds) if index != held_out for each in fold]


def _by_group(examples: Sequence[Example]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.group].append(example)
    return list(groups.values())

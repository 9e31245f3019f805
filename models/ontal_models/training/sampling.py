"""Where in the footage a batch's excerpts come from."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ontal_models.training.examples import NO_ACTION, Example

BY_CLASS = 0.25


class Spots:
    """Mostly anywhere that is labelled; sometimes at an action, every class equally often.

    Without the second kind, hours of quiet surveillance would seldom show a network any action.
    """

    def __init__(self, examples: Sequence[Example], rng: np.random.Generator) -> None:
        self._examples = examples
        self._rng = rng
        self._running_total = np.cumsum([_weight(each) for each in examples])
        actions = defaultdict(list)
        for each in examples:
            # Where a segment ends is where it has to be detected.
            for time, label in each.segments[:, 1:] if len(each.segments) else each.points:
                if label != NO_ACTION:
                    actions[label].append((each, time))
        self._actions = list(actions.values())

    def excerpt(self, length: int) -> tuple[Example, int]:
        """An example and a first snippet. The excerpt fits inside, if it can."""
        rng = self._rng
        if self._actions and rng.random() < BY_CLASS:
            of_class = self._actions[rng.integers(len(self._actions))]
            example, time = of_class[rng.integers(len(of_class))]
        else:
            drawn = rng.integers(self._running_total[-1])
            example = self._examples[np.searchsorted(self._running_total, drawn, side="right")]
            times = example.points[:, 0]
            time = rng.choice(times) if len(times) else rng.integers(example.length)
        first = int(time) - int(rng.integers(length))
        return example, max(0, min(first, example.length - length))


def _weight(example: Example) -> int:
    return len(example.points) or example.length

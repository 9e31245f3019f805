"""Measures whether the live streams are more than the server can analyse."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ontal.errors import OverCapacity

SAMPLE_SECONDS, WINDOW_SAMPLES = 1.0, 10
# Less than either is a passing hitch, such as a model being loaded.
LOST_SHARE, LOST_IN_SAMPLES = 0.1, 2


class Totals(NamedTuple):
    """Of one stream, since it was opened."""

    analysed_seconds: float
    shed_seconds: float


class OverloadMeter:
    def __init__(self) -> None:
        self._samples: dict[Hashable, deque[Totals]] = {}

    def sample(self, streams: Mapping[Hashable, Totals]) -> None:
        self._samples = {
            stream: self._samples.get(stream) or deque([Totals(0, 0)], WINDOW_SAMPLES + 1)
            for stream in streams
        }
        for stream, totals in streams.items():
            self._samples[stream].append(totals)

    def forget(self, stream: Hashable) -> None:
        self._samples.pop(stream, None)

    def is_overloaded(self, engine_sheds: bool) -> bool:
        analysed = shed = 0.0
        losing = 0
        for samples in self._samples.values():
            analysed += samples[-1].analysed_seconds - samples[0].analysed_seconds
            shed += samples[-1].shed_seconds - samples[0].shed_seconds
            losing += len({each.shed_seconds for each in samples}) > LOST_IN_SAMPLES
        # A decoder has one core, so one stream may be too much for it on an idle machine.
        is_lasting = losing >= (1 if engine_sheds else 2)
        return is_lasting and shed > LOST_SHARE * (analysed + shed)


def past_capacity() -> OverCapacity:
    return OverCapacity(
        f"The server is past its capacity: it is skipping over {LOST_SHARE:.0%} of its live video. "
        "Remove a stream, or use a faster model or machine."
    )

"""Which number of streams to try next."""

import math
from collections.abc import Sequence

from ontal.bench.results import Trial

PRECISION = 0.05  # the search ends once the limit is known to within this share, or one stream


def next_count(trials: Sequence[Trial]) -> int | None:
    """Grow until a trial fails, then bisect. None once the search is over."""
    held = max((trial.streams for trial in trials if trial.holds), default=0)
    failed = min((trial.streams for trial in trials if not trial.holds), default=None)
    if failed is None:
        last = trials[-1]
        is_easy = last.latency_ms and last.latency_ms.p99 < last.target_ms / 4
        return held * (4 if is_easy else 2)
    return (held + failed) // 2 if failed - held > math.ceil(PRECISION * held or 1) else None

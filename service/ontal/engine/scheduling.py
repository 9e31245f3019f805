"""Chooses the next batch: live streams before files, and within each, in turns."""

from collections import deque
from collections.abc import Callable, Iterable

from ontal.engine.lanes import Lane
from ontal.engine.work import Work

# Live streams that fill the device would otherwise stop files altogether.
FILE_PATIENCE_SECONDS = 10.0


def choose_batch(
    lanes: Iterable[Lane], share_of_batch: Callable[[Lane, Work], float], now: float
) -> list[tuple[Lane, Work]]:
    """Take one piece of work from each lane, longest unserved first, until the batch is full."""
    urgent: deque[Lane] = deque()
    patient: deque[Lane] = deque()
    for lane in sorted(lanes, key=lambda lane: lane.served_at):
        is_urgent = lane.live or now - lane.served_at > FILE_PATIENCE_SECONDS
        (urgent if is_urgent else patient).append(lane)
    batch: list[tuple[Lane, Work]] = []
    filled = 0.0
    for turns in (urgent, patient):
        while turns:
            lane = turns.popleft()
            if not lane.waiting.items:
                continue
            share = share_of_batch(lane, lane.waiting.items[0])
            if filled and filled + share > 1 + 1e-9:
                return batch
            batch.append((lane, lane.take()))
            filled += share
            if share:  # a gap is not a turn
                lane.served_at = now + len(batch) * 1e-7  # keeps the order within a batch
            (turns if lane.live else patient).append(lane)
    return batch

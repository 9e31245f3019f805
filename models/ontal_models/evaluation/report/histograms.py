"""Histograms as numbers that a template can draw. Positions and heights are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_BINS = 18
_SHORTEST_SECONDS = 0.05
_ROUND_NUMBERS = [digit * 10.0**power for power in range(-2, 10) for digit in (1, 2, 5)]


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    counts: list[int]  # one for each series
    heights: list[float]


@dataclass(frozen=True)
class Histogram:
    bins: list[Bin]
    ticks: list[tuple[float, float]]  # position, value


def length_histogram(true: Sequence[float], predicted: Sequence[float]) -> Histogram:
    """On a logarithmic axis, each series as a share of its own total."""
    series = [np.maximum(lengths, _SHORTEST_SECONDS) for lengths in (true, predicted)]
    every = np.concatenate(series)
    low, high = every.min() / 1.5, every.max() * 1.5
    values = [value for value in _ROUND_NUMBERS if low <= value <= high]
    values = values[:: -(-len(values) // 6)] if values else [float(every[0])]
    ticks = [(float(100 * np.log(v / low) / np.log(high / low)), v) for v in values]
    return Histogram(_bins(series, np.geomspace(low, high, _BINS + 1)), ticks)


def delay_histogram(delays: Sequence[float]) -> Histogram:
    """Zero is always on the axis. The outer bins take in the far 1% on each side."""
    first, last = np.percentile(delays, [1, 99], method="nearest")
    ticks = round_ticks(min(first, -0.25), max(last, 0.25))
    low, high = ticks[0], ticks[-1]
    edges = np.linspace(low, high, 5 * (len(ticks) - 1) + 1)
    positions = [(100 * (tick - low) / (high - low), tick) for tick in ticks]
    return Histogram(_bins([np.clip(delays, low, high)], edges), positions)


def round_ticks(low: float, high: float) -> list[float]:
    """A few evenly spaced round numbers that enclose the range."""
    step = next(step for step in _ROUND_NUMBERS if (high - low) / step <= 8)
    return [round(n * step, 2) for n in range(int(low // step), int(-(-high // step)) + 1)]


def _bins(series: Sequence[np.ndarray], edges: np.ndarray) -> list[Bin]:
    counts = np.stack([np.histogram(values, edges)[0] for values in series])
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    heights = 100 * shares / shares.max()
    return [
        Bin(low, high, counts[:, number].tolist(), heights[:, number].tolist())
        for number, (low, high) in enumerate(pairwise(edges.tolist()))
    ]

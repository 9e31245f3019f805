"""What a benchmark found. As JSON, it is a stored format."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, computed_field

# The generator's own delay is part of every latency. Beyond this share of the target, it matters.
LATE_SHARE = 0.2


class Percentiles(BaseModel):
    """Each is a value that was measured, so with under 100 of them, p99 is the largest."""

    p50: float
    p95: float
    p99: float
    max: float

    @classmethod
    def of(cls, seconds: ArrayLike) -> Self:
        found = np.percentile(np.asarray(seconds), [50, 95, 99, 100], method="inverted_cdf")
        return cls(**dict(zip(cls.model_fields, (1000 * found).round(2).tolist(), strict=True)))


class Usage(BaseModel):
    """Of a server and its worker processes, under load."""

    cores: float
    host_megabytes: float
    gpu_megabytes: float | None  # of the whole device
    decoders: dict[str, int]  # streams on each


class Trial(BaseModel):
    streams: int
    target_ms: float
    senders: int
    refusal: str = ""
    decisions: int = 0
    missed: int = 0  # snippets that fell in a gap, or were never answered
    events_per_stream_minute: float = 0
    generator_late_ms: float = 0  # p99, in its worst process
    latency_ms: Percentiles | None = None
    stages_ms: dict[str, Percentiles] = {}
    timeline_ms: list[tuple[float, Percentiles]] = []  # by the second at which they were due
    server: Usage | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["holds", "refused", "gaps", "too slow"]:
        if self.refusal:
            return "refused"
        if self.missed or self.latency_ms is None:
            return "gaps"
        return "holds" if self.latency_ms.p99 <= self.target_ms else "too slow"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def generator_fell_behind(self) -> bool:
        return self.generator_late_ms > LATE_SHARE * self.target_ms

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"


class AddedMemory(BaseModel):
    """For each stream beyond the first."""

    streams: int
    overloaded: bool  # so that it includes full queues
    host_megabytes: float
    gpu_megabytes: float | None


class Report(BaseModel):
    format_version: Literal[1] = 1
    created: str
    timing_only: bool
    hardware: str  # with another's server, that of the load generator
    versions: dict[str, str]
    server: str
    server_start_seconds: float | None
    model: str
    input: str
    target_ms: float
    warm_up_seconds: float
    seconds: float
    searched: bool
    trials: list[Trial] = []  # in the order in which they ran
    added_memory: AddedMemory | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def most_streams(self) -> int:
        """Of the numbers that were tried, the highest that held."""
        return max((trial.streams for trial in self.trials if trial.holds), default=0)

    @property
    def featured(self) -> Trial | None:
        """The trial to show in detail: the largest that held, or else the smallest."""
        held = [trial for trial in self.timed if trial.holds]
        return held[-1] if held else next(iter(self.timed), None)

    @property
    def timed(self) -> list[Trial]:
        """The trials that got any decision, smallest first."""
        return sorted((t for t in self.trials if t.latency_ms), key=lambda trial: trial.streams)

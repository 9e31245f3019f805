"""Three plots in one SVG, captioned with the hardware and versions. It has no script."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from ontal.bench import wording
from ontal.bench.results import Report
from ontal_models.evaluation.report.histograms import round_ticks
from ontal_models.templates import templates_of

CAPTION_COLUMNS = 140


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    logarithmic: bool = False

    def __call__(self, value: float) -> float:
        """The value's share of the axis."""
        low, high = self.ticks[0], self.ticks[-1]
        if self.logarithmic:
            return math.log(max(value, low) / low) / math.log(high / low)
        return (max(value, low) - low) / (high - low)


def render_plots(report: Report) -> str:
    environment = templates_of(__package__)
    timed, featured = report.timed, report.featured
    latencies = [t.latency_ms for t in timed if t.latency_ms]
    stages = wording.stage_rows(featured) if featured else []
    slowest = featured.latency_ms.max if featured and featured.latency_ms else 1
    caption = [f"{name}: {fact}" for name, fact in wording.facts(report).items()]
    caption += wording.notes(report)
    return environment.get_template("plots.svg").render(
        title=wording.headline(report),
        warning=wording.TIMING_ONLY * report.timing_only,
        caption=[part for line in caption for part in textwrap.wrap(line, CAPTION_COLUMNS)],
        report=report,
        timed=timed,
        featured=featured,
        of_featured=wording.streams(featured.streams) if featured else "",
        stages=[(name, *map(float, times)) for name, *times in stages],
        streams_axis=_axis_for([trial.streams for trial in timed] or [1]),
        latency_axis=_axis_for(
            [report.target_ms, *(t.p50 for t in latencies), *(t.p99 for t in latencies)]
        ),
        slowest_axis=Axis(round_ticks(0, slowest)),
        seconds_axis=Axis(round_ticks(0, report.seconds)),
    )


def _axis_for(values: Sequence[float]) -> Axis:
    """Logarithmic, since a search spans orders of magnitude."""
    steps = [digit * 10.0**power for power in range(-2, 8) for digit in (1, 2, 5)]
    low = max((step for step in steps if step <= min(values)), default=steps[0])
    high = min((step for step in steps if step >= max(values) and step > low), default=steps[-1])
    return Axis([step for step in steps if low <= step <= high], logarithmic=True)

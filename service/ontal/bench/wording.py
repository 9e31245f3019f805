"""A report in words and rows, for the terminal and for the plots."""

from ontal.bench.results import Report, Trial

TIMING_ONLY = "Timing only: the weights are random, so the detections mean nothing."
TRIAL_HEADER = ["STREAMS", "P50 MS", "P95 MS", "P99 MS", "DECISIONS", "MISSED", "EVENTS/MIN"]
TRIAL_HEADER += ["CORES", "RESULT"]
STAGE_HEADER = ["STAGE", "P50 MS", "P95 MS", "P99 MS"]
ENOUGH_FOR_P99 = 100
ENOUGH_FOR_MEMORY = 8


def streams(count: int) -> str:
    return f"{count} stream{'s' * (count != 1)}"


def describe_trial(trial: Trial) -> str:
    p99 = f", p99 {trial.latency_ms.p99:.1f} ms" if trial.latency_ms else ""
    return f"{streams(trial.streams)}: {trial.verdict}{p99}. {trial.refusal}".strip()


def headline(report: Report) -> str:
    target = f"p99 under {report.target_ms:g} ms with no gaps"
    if not report.most_streams:
        return f"No trial held {target}."
    which = "Capacity" if report.searched else "The largest trial that held"
    return f"{which}: {streams(report.most_streams)}, at {target}."


def facts(report: Report) -> dict[str, str]:
    seconds = report.server_start_seconds
    return {
        "Server": report.server + ("" if seconds is None else f", ready in {seconds:.1f} s"),
        "Model": report.model,
        "Input": report.input,
        "Trials": f"{report.seconds:g} s each, after {report.warm_up_seconds:g} s of warm-up",
        "Sent from" if seconds is None else "Hardware": report.hardware,
        "Versions": ", ".join(map(" ".join, report.versions.items())),
    }


def trial_rows(report: Report) -> list[list[str]]:
    rows = []
    for trial in sorted(report.trials, key=lambda trial: trial.streams):
        latency, cores = trial.latency_ms, f"{trial.server.cores:.2f}" if trial.server else ""
        times = _milliseconds(latency.p50, latency.p95, latency.p99) if latency else [""] * 3
        counts = map(str, (trial.decisions, trial.missed, trial.events_per_stream_minute))
        verdict = trial.verdict + " *" * trial.generator_fell_behind
        rows.append([str(trial.streams), *times, *counts, cores, verdict])
    return rows


def stage_rows(trial: Trial) -> list[list[str]]:
    """Without the stages that this input does not pass through."""
    stages = {**trial.stages_ms, "total": trial.latency_ms}
    return [
        [stage, *_milliseconds(times.p50, times.p95, times.p99)]
        for stage, times in stages.items()
        if times and times.max >= 0.05
    ]


def notes(report: Report) -> list[str]:
    said, featured = [], report.featured
    if added := report.added_memory:
        gpu = "" if added.gpu_megabytes is None else f" and {added.gpu_megabytes:.1f} MB on the GPU"
        doubt = " That includes full queues." * added.overloaded
        doubt += " With so few, one-off costs weigh on it." * (added.streams < ENOUGH_FOR_MEMORY)
        said.append(
            f"Each added stream took {added.host_megabytes:.1f} MB of host memory{gpu}, with "
            f"{added.streams} open.{doubt}"
        )
    if featured and featured.server and (decoders := featured.server.decoders):
        said.append(f"Decoders: {', '.join(f'{n} {name}' for name, n in decoders.items())}.")
    said += {f"Refused: {trial.refusal}": None for trial in report.trials if trial.refusal}
    if late := [trial.generator_late_ms for trial in report.trials if trial.generator_fell_behind]:
        said.append(
            f"* The load generator itself fell behind, by up to {max(late):.0f} ms at p99, which "
            "is in these latencies. Give it more --senders, or a machine of its own."
        )
    if featured and featured.decisions < ENOUGH_FOR_P99:
        said.append(f"With under {ENOUGH_FOR_P99} decisions, p99 is simply the slowest.")
    if featured and not featured.events_per_stream_minute:
        said.append("The model gave no events, so the store wrote only checkpoints.")
    return said


def _milliseconds(*values: float) -> list[str]:
    return [f"{value:.1f}" for value in values]

"""An evaluation as the terminal shows it."""

from rich.cells import cell_len

from ontal_models.evaluation.metrics import MATCH_TIOU, Evaluation
from ontal_models.evaluation.scorecard import Scorecard


def as_text(card: Scorecard) -> str:
    evaluation, counts = card.evaluation, card.counts
    scores = "all predictions" if card.threshold is None else f"score {card.threshold:g} or more"
    rates = (
        f"precision {_percent(counts.precision)}, recall {_percent(counts.recall)} "
        f"({counts.found} found, {counts.missed} missed)"
    )
    if not isinstance(evaluation, Evaluation):
        rows = [(label, [ap]) for label, ap in evaluation.ap_by_class.items()]
        return (
            f"{_table(['point AP'], rows)}\n\n"
            f"Mean AP at the labelled points: {evaluation.mean_ap:.2f} "
            "(the truth is points, so this is not mAP)\n"
            f"At the points, {scores}: {rates}\n"
            f"Falsely detected points: {counts.false_alarms}"
        )

    means = evaluation.ap_by_class
    rows = [
        (label, [*row.values(), means[label]])
        for label, row in evaluation.ap_by_class_and_tiou.items()
    ]
    rows.append(("mAP", [*evaluation.map_by_tiou.values(), evaluation.average_map]))
    alarms = f"False alarms: {counts.false_alarms}, lasting {card.false_alarm_seconds:.1f} s"
    if card.footage_seconds:
        alarms += (
            f", in {card.footage_seconds:.1f} s of video ({card.false_alarms_per_hour:.1f} an hour)"
        )
    lines = [
        _table([*(f"@{tiou:g}" for tiou in evaluation.map_by_tiou), "mean"], rows),
        "",
        f"Average mAP: {evaluation.average_map:.2f}",
        f"At tIoU {MATCH_TIOU}, {scores}: {rates}",
        alarms,
    ]
    if evaluation.mean_delay_seconds is not None:
        lines.append(
            f"Mean emission delay: {evaluation.mean_delay_seconds:+.3f} s from the true end"
        )
    return "\n".join(lines)


def _percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}%"


def _table(headings: list[str], rows: list[tuple[str, list[float]]]) -> str:
    cells = [("class", headings), *((name, [f"{v:.2f}" for v in row]) for name, row in rows)]
    width = max(cell_len(name) for name, _ in cells)
    return "\n".join(
        name + " " * (width - cell_len(name)) + "".join(f" {cell:>8}" for cell in row)
        for name, row in cells
    )

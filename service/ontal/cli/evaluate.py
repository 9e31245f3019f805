"""`ontal eval`: score predictions against labels."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption
from ontal.settings import ComputeSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_models.evaluation.report.page import Attention
    from ontal_models.evaluation.scorecard import Scorecard

# An option takes one value, so those after the first in `--tiou 0.3 0.5` arrive as extra arguments.
CONTEXT_SETTINGS = {"allow_extra_args": True}


@with_settings
def evaluate(
    context: typer.Context,
    truth: Annotated[Path, typer.Option(help="Segment or point labels, in any supported format.")],
    predictions: Annotated[Path, typer.Option(help="What `ontal detect --output` wrote.")],
    compute: ComputeSettings,
    subset: Annotated[str | None, typer.Option(help="Score only this subset of the truth.")] = None,
    tiou: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIOU...", help="Overlaps to average over.", show_default="0.3 0.4 0.5 0.6 0.7"
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The lowest score that counts for precision, recall and false alarms."),
    ] = None,
    as_json: JsonOption = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with plots.")] = None,
    model: Annotated[
        str | None, typer.Option(help="Add this model's anchor attention to the report.")
    ] = None,
    recordings: Annotated[
        Path | None, typer.Option(help="The folder of videos or features, for --model.")
    ] = None,
) -> None:
    """Score predictions against labels: mAP in percent, false alarms and emission delay."""
    from ontal_models.evaluation.metrics import DEFAULT_TIOUS
    from ontal_models.evaluation.pairing import pair
    from ontal_models.evaluation.predictions import read_results
    from ontal_models.evaluation.scorecard import Scorecard
    from ontal_models.evaluation.text import as_text
    from ontal_models.labels.reading import read_labels

    if context.args and not tiou:
        raise InputError(f"{context.args[0]!r} belongs to no option.")
    tious = _parse_tious([*tiou, *context.args]) if tiou else DEFAULT_TIOUS
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a score, not {threshold}.")
    if (model or recordings) and not (model and recordings and report):
        raise InputError("The attention map needs all of --model, --recordings and --report.")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so {report} should end in .html.")

    labels, scored = pair(read_labels(truth), read_results(predictions), subset)
    if labels.points and tiou:
        raise InputError("The truth is points, which have no overlap, so --tiou does not apply.")
    card = Scorecard.of(labels, scored, tious, threshold)
    typer.echo(json.dumps(card.figures()) if as_json else as_text(card))
    if report:
        attention = _attention(model, recordings, card, compute) if model and recordings else None
        _write_report(report, card, f"{predictions.name} against {truth.name}", attention)


def _parse_tious(texts: list[str]) -> list[float]:
    try:
        tious = sorted({float(word) for text in texts for word in text.replace(",", " ").split()})
    except ValueError:
        tious = []
    if not tious or not all(0 < tiou <= 1 for tiou in tious):
        raise InputError(f"--tiou takes numbers above 0 and up to 1, not {' '.join(texts)!r}.")
    return tious


def _attention(
    reference: str, folder: Path, card: "Scorecard", compute: ComputeSettings
) -> "Attention":
    from ontal.cli.recordings import features_of
    from ontal.registry import open_registry
    from ontal_models.evaluation.report.page import Attention
    from ontal_models.labels.checks import match_videos
    from ontal_models.oat.attention import mean_anchor_attention
    from ontal_models.registry.sources import load_model
    from ontal_models.video.files import find_recordings

    model = load_model(reference, open_registry())
    manifest, found = model.manifest, find_recordings(folder)
    paths = [found[video_id] for video_id in match_videos(card.truth, found).videos]
    weights = mean_anchor_attention(
        model.head, model.standardise, features_of(paths, manifest.recipe, compute, manifest.crop)
    )
    return Attention(
        manifest.reference, weights, manifest.network.anchors, manifest.recipe.stride_seconds
    )


def _write_report(path: Path, card: "Scorecard", title: str, attention: "Attention | None") -> None:
    from ontal_models.evaluation.report.page import render_report

    try:
        path.write_text(render_report(card, title, attention), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    typer.echo(f"Wrote {path}.", err=True)

"""`ontal detect`."""

from pathlib import Path
from typing import Annotated

import typer

from ontal.cli.arguments import ClassesOption
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption
from ontal.cli.stream_options import (
    ActionsOption,
    CropOption,
    EarlyOption,
    ThresholdOption,
    preview_actions,
    stream_config,
)
from ontal.settings import ComputeSettings, ConnectionSettings
from ontal_models.errors import InputError


@with_settings
def detect(
    sources: Annotated[list[str], typer.Argument(help="Videos, .npy features, folders or URLs.")],
    connection: ConnectionSettings,
    compute: ComputeSettings,
    model: Annotated[
        str | None,
        typer.Option(
            envvar="ONTAL_MODEL",
            help="NAME, NAME@VERSION or NAME@ALIAS; without --server, also a folder or hf://.",
        ),
    ] = None,
    actions: ActionsOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            dir_okay=False,
            help="Write results for `ontal eval`. Without --threshold, low scores are kept too.",
        ),
    ] = None,
    as_json: JsonOption = False,
    threshold: ThresholdOption = None,
    classes: ClassesOption = None,
    early: EarlyOption = False,
    crop: CropOption = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Also print each snippet's class scores.")
    ] = False,
    real_speed: Annotated[
        bool, typer.Option("--real-speed", help="Play videos as cameras would send them.")
    ] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Judge each recording whole, as for an archive.")
    ] = False,
    parallel: Annotated[int, typer.Option(min=1, help="Recordings to analyse at once.")] = 8,
) -> None:
    """Find actions, in this process or through a server."""
    from ontal.cli.detecting.report import Report
    from ontal.cli.detecting.sources import find_sources
    from ontal.ingest.requests import check_looking_for

    config = stream_config(threshold, classes, early, crop)
    check_looking_for(config)
    if offline and actions:
        raise InputError("--offline needs a trained model, so it cannot go with --actions.")
    config.actions.extend(preview_actions(actions, model))
    if not (model or config.actions or connection.server):
        raise InputError(
            "Name a model with --model (`ontal models list` shows them), or try --actions."
        )
    if offline and (connection.server or early or real_speed or scores):
        raise InputError("--offline cannot go with --server, --early, --real-speed or --scores.")
    if output and not output.parent.is_dir():
        raise InputError(f"Cannot write {output}: {output.parent} is not a folder.")
    found = find_sources(sources)
    keep_low_scores = output is not None and not config.HasField("threshold")
    if keep_low_scores:
        config.threshold = 0
    with Report(len(found), output, as_json, scores, hide_low_scores=keep_low_scores) as report:
        if offline:
            from ontal.cli.detecting.offline import detect_whole

            detect_whole(found, model or "", config, compute, report)
        else:
            from ontal.cli.detecting.online import Plan, detect_streaming

            plan = Plan(model or "", config, real_speed, parallel)
            detect_streaming(found, plan, connection, compute, report)
    if report.failures:
        raise typer.Exit(1)

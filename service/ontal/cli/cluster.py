"""`ontal cluster`."""

import json
import signal
import threading
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, print_table
from ontal.cluster.ray_session import divide, ray_session
from ontal.settings import (
    REDIS_SCHEMES,
    ClusterSettings,
    ComputeSettings,
    ServerSettings,
    features_folder,
)
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal.cluster.worker import WorkerStatus

app = typer.Typer(no_args_is_help=True, help="Run workers and extract features on Ray.")


@app.command()
@with_settings
def up(cluster: ClusterSettings, settings: ServerSettings, as_json: JsonOption = False) -> None:
    """Start workers, or change their number or settings. Without --ray, run until Ctrl-C."""
    from ontal.rpc.access import Access

    Access(settings)
    if not (settings.store or "").startswith(REDIS_SCHEMES):
        raise InputError(
            "Workers share their streams and events in Redis: give --store redis://..."
        )
    if settings.clips is None:  # a worker's own folder would lose its clips with it
        settings = replace(settings, clips=bool(settings.clip_storage))
    # A worker's working folder is not ours.
    files = {k: v.absolute() for k, v in vars(settings).items() if isinstance(v, Path)}
    with ray_session(cluster.ray):
        from ontal.cluster import fleet

        share = divide(cluster.workers, settings.device, is_own=cluster.ray is None)
        typer.echo(f"Waiting for {share.count} workers to serve.", err=True)
        _print_workers(fleet.bring_up(replace(settings, **files), share), as_json)  # type: ignore[arg-type]
        if cluster.ray is None:
            _wait_for_signal()
            fleet.take_down()


@app.command()
@with_settings
def status(cluster: ClusterSettings, as_json: JsonOption = False) -> None:
    """Show each worker's state and address."""
    with ray_session(cluster.ray or "auto"):
        from ontal.cluster import fleet

        _print_workers(fleet.statuses(), as_json)


@app.command()
@with_settings
def down(cluster: ClusterSettings) -> None:
    """Drain and remove the workers. Ray, the cameras' list and the events stay."""
    with ray_session(cluster.ray or "auto"):
        from ontal.cluster import fleet

        typer.echo(f"Stopped {fleet.take_down()} workers.", err=True)


@app.command()
@with_settings
def extract(
    folder: Annotated[Path, typer.Argument(help="Videos, at the same path on every machine.")],
    cluster: ClusterSettings,
    compute: ComputeSettings,
    backbone: Annotated[str | None, typer.Option(help="As for `train`.")] = None,
    feature_stride: Annotated[
        float | None, typer.Option(min=0.001, max=60, help="As for `train`.")
    ] = None,
    crop: Annotated[str | None, typer.Option(help="As for `train`.")] = None,
) -> None:
    """Extract an archive's features into the cache that `train` reads."""
    from rich.console import Console
    from rich.progress import track

    from ontal_models.backbones import recipe
    from ontal_models.video.crop import Crop
    from ontal_models.video.files import find_recordings, is_feature_file

    paths = [
        path for path in find_recordings(folder.absolute()).values() if not is_feature_file(path)
    ]
    if not paths:
        raise InputError(f"{folder} holds no videos.")
    region, cache = Crop.parse(crop) if crop else None, features_folder().absolute()
    chosen = recipe.resolve_recipe(
        backbone or recipe.DEFAULT_BACKBONE, feature_stride or recipe.DEFAULT_STRIDE_SECONDS
    )
    with ray_session(cluster.ray):
        from ontal.cluster.extraction import Order, extract_all

        share = divide(cluster.workers, compute.device, is_own=cluster.ray is None)
        results = extract_all(paths, Order(chosen, region, compute, cache), share)
        console = Console(stderr=True)
        done = list(track(results, "Extracting", len(paths), console=console, transient=True))
    for problem in dict.fromkeys(each.problem for each in done if each.problem):
        typer.echo(f"Error: {problem}", err=True)
    if good := [each for each in done if not each.problem]:
        hours, precisions = sum(each.seconds for each in good) / 3600, {e.precision for e in good}
        typer.echo(
            f"{cache} has the features of {len(good)} of {len(paths)} videos ({hours:.1f} h), "
            f"for `train --precision {'` or `'.join(sorted(precisions))}`."
        )
    if len(good) < len(paths):
        raise typer.Exit(1)


def _wait_for_signal() -> None:
    signalled = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: signalled.set())
    typer.echo("Serving until Ctrl-C.", err=True)
    signalled.wait()
    typer.echo("Draining.", err=True)


def _print_workers(workers: "list[WorkerStatus]", as_json: bool) -> None:
    if as_json:
        for worker in workers:
            typer.echo(json.dumps(asdict(worker)))
    elif workers:
        rows = [[str(w.number), w.state, w.address, w.node[:8], w.problem] for w in workers]
        print_table(["WORKER", "STATE", "ADDRESS", "NODE", "PROBLEM"], rows)
    else:
        typer.echo("The cluster has no workers.", err=True)

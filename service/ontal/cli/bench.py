"""`ontal bench`."""

import signal
import sys
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ontal.bench.plan import HeadSize, Input, Plan
from ontal.cli.connecting import explain, make_client
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, print_table, printable
from ontal.settings import ComputeSettings, ConnectionSettings, ServerSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal.bench.results import Report

MOST_STREAMS = 100_000
OWN_SETTINGS = ("model", "actions", "host", "log_format")


def _option(panel: str, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **limits)


_load, _input, _model = (partial(_option, panel) for panel in ("Load", "Input", "Model"))


@with_settings
def bench(
    compute: ComputeSettings,
    connection: ConnectionSettings,
    streams: Annotated[
        str, _load("Try these numbers, such as 1,50,200, and do not search.", metavar="N,N")
    ] = "",
    search_from: Annotated[
        int, _load("The number at which the search begins.", min=1, max=MOST_STREAMS)
    ] = Plan.search_from,
    target_ms: Annotated[
        float, _load("The p99 latency to hold.", min=0.1, max=600_000)
    ] = Plan.target_ms,
    seconds: Annotated[
        float, _load("How long each trial is measured.", min=0.1, max=86_400)
    ] = Plan.seconds,
    warm_up_seconds: Annotated[
        float, _load("Load before that, which is not measured.", min=0, max=3600)
    ] = Plan.warm_up_seconds,
    senders: Annotated[
        int | None, _load("Processes that send; by default enough for the load.", min=1, max=256)
    ] = None,
    input: Annotated[Input, _input("What each stream sends.")] = Plan.input,
    video: Annotated[
        Path | None, _input("A file to loop, in place of the drawn scene.", exists=True)
    ] = None,
    height: Annotated[int, _input("The drawn scene's height.", min=32, max=4320)] = Plan.height,
    fps: Annotated[int, _input("Its frames a second.", min=1, max=240)] = Plan.fps,
    megabits: Annotated[float, _input("Its megabits a second.", min=0.05, max=500)] = Plan.megabits,
    model: Annotated[
        str | None,
        _model("A trained model; by default a head with random weights.", envvar="ONTAL_MODEL"),
    ] = None,
    head: Annotated[HeadSize, _model("The size of the random head.")] = Plan.head,
    backbone: Annotated[str | None, _model("Its backbone; by default X-CLIP.")] = None,
    random_weights: Annotated[
        bool, _model("Random weights for X-CLIP too: nothing is downloaded.", "--random-weights")
    ] = False,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of its own server; repeatable."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder for bench.json and bench.svg.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure latency under live load, and find the most streams that hold a target.

    It starts a server of its own, or loads the one that --server names.
    """
    chosen = {key: value for key, value in vars(compute).items() if value != "auto"}
    plan = Plan(
        input=input,
        video=video,
        height=height,
        fps=fps,
        megabits=megabits,
        streams=_read_counts(streams),
        search_from=search_from,
        target_ms=target_ms,
        seconds=seconds,
        warm_up_seconds=warm_up_seconds,
        senders=senders,
        model=model or None,
        head=head,
        backbone=backbone,
        random_weights=random_weights,
        settings=chosen | dict(map(_read_setting, setting or [])),
    )
    _check(plan, has_own_server=not connection.server, has_settings=bool(setting))
    if output:
        _write(output, {})  # fail now, and not after the minutes of measuring
    report = _run(plan, connection)
    typer.echo(report.model_dump_json()) if as_json else _print(report)
    if output:
        from ontal.bench.plots import render_plots

        files = {"bench.json": report.model_dump_json(indent=1), "bench.svg": render_plots(report)}
        _write(output, files)
        _say(f"Wrote {' and '.join(str(output / name) for name in files)}.")


def _read_counts(text: str) -> tuple[int, ...]:
    counts = [part.strip() for part in text.split(",")] if text else []
    if not all(len(n) < 9 and n.isdecimal() and 0 < int(n) <= MOST_STREAMS for n in counts):
        raise InputError(f"--streams takes numbers from 1 to {MOST_STREAMS}, such as 1,50,200.")
    return tuple(sorted(set(map(int, counts))))


def _read_setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    key = key.replace("-", "_")
    if not value or key not in {each.name for each in fields(ServerSettings)}:
        raise InputError(f"--set takes a server's setting, such as max_batch=32, not {key!r}.")
    if key in OWN_SETTINGS or key.endswith(("_token", "_cert", "_key", "_ca")):
        raise InputError(f"To set {key}, start a server yourself and give --server.")
    return key, value


def _check(plan: Plan, has_own_server: bool, has_settings: bool) -> None:
    is_random = plan.random_weights or plan.backbone or plan.head != Plan.head
    is_drawn = (plan.height, plan.fps, plan.megabits) != (Plan.height, Plan.fps, Plan.megabits)
    if plan.height % 2:
        raise InputError("--height must be even.")
    if plan.streams and plan.search_from != Plan.search_from:
        raise InputError("--streams fixes the numbers, so --search-from cannot go with it.")
    if plan.video and is_drawn:
        raise InputError("--height, --fps and --megabits are for the drawn scene, not --video.")
    if plan.input == "features" and (plan.video or is_drawn):
        raise InputError("--input features sends no pictures, so it takes no option for them.")
    if plan.random_weights and plan.backbone:
        raise InputError("--random-weights is for X-CLIP, so --backbone cannot go with it.")
    if not has_own_server and (is_random or has_settings):
        raise InputError("--random-weights, --head, --backbone and --set cannot go with --server.")
    if plan.model and is_random:
        raise InputError(
            '--random-weights, --head and --backbone cannot go with a model; --model "" unsets it.'
        )


def _run(plan: Plan, connection: ConnectionSettings) -> "Report":
    from ontal.bench.benchmark import run_benchmark
    from ontal.bench.target import Target
    from ontal_client import AsyncClient, OntalError

    target = None
    if connection.server:
        _say("The streams are named bench-..., and their events stay in the server's log.")
        # A push that resumed would hide the break.
        connect = partial(make_client, AsyncClient, replace(connection, reconnect_seconds=0))
        target = Target(connect, connection.server, plan.model or "")
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # to clean up
    try:
        return run_benchmark(plan, _say, target)
    except OntalError as error:
        if target is None:
            raise InputError(f"The server failed a push: {error}") from None
        raise explain(error, connection) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _print(report: "Report") -> None:
    from ontal.bench import wording

    if report.timing_only:
        typer.secho(wording.TIMING_ONLY, fg="yellow")
    for name, fact in wording.facts(report).items():
        typer.echo(f"{name:<11}{printable(fact)}")
    typer.echo()
    print_table(wording.TRIAL_HEADER, wording.trial_rows(report))
    if trial := report.featured:
        typer.echo(f"\nWith {wording.streams(trial.streams)}:")
        print_table(wording.STAGE_HEADER, wording.stage_rows(trial))
    typer.secho(f"\n{wording.headline(report)}", bold=True)
    for note in wording.notes(report):
        typer.echo(printable(note))


def _say(message: str) -> None:
    typer.echo(printable(message), err=True)


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None

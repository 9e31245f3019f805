"""The `ontal` command. Command modules import heavy libraries only when they run."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ontal.cli import (
    bench,
    clips,
    cluster,
    demo,
    detect,
    evaluate,
    label,
    labels,
    models,
    probe,
    serve,
    streams,
    train,
    watch,
)
from ontal.cli.options import ConfigOption, HomeOption, RegistryOption
from ontal.settings import check_variables
from ontal_models.errors import InputError


class _OneSentenceErrors(TyperGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except InputError as error:
            typer.echo(f"Error: {error}", err=True)
            raise SystemExit(1) from None


app = typer.Typer(
    cls=_OneSentenceErrors,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ontal {version('ontal')}")
        raise typer.Exit


@app.callback()
def ontal(
    config: ConfigOption = None,
    home: HomeOption = None,
    registry: RegistryOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Online action detection for live video, trained from cheap point labels."""
    check_variables()


app.command()(demo.demo)
app.command()(label.label)
app.command()(train.train)
app.add_typer(models.app, name="models")
app.command("eval", context_settings=evaluate.CONTEXT_SETTINGS)(evaluate.evaluate)
app.add_typer(labels.app, name="labels")
app.command()(probe.probe)
app.command()(serve.serve)
app.command()(detect.detect)
app.add_typer(streams.app, name="streams")
app.command()(watch.watch)
app.command()(bench.bench)
app.add_typer(clips.app, name="clips")
app.add_typer(cluster.app, name="cluster")


def main() -> None:
    app(prog_name="ontal")

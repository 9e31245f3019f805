"""`ontal watch`."""

from typing import Annotated

import typer

from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, print_event
from ontal.settings import ConnectionSettings


@with_settings
def watch(
    connection: ConnectionSettings,
    stream: Annotated[
        list[str] | None, typer.Option(help="Follow only this stream; repeat for more.")
    ] = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Also print each snippet's class scores.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a server's events as they happen."""
    with connected(connection) as client:
        subscription = client.watch(stream or [], snippets=scores)
        typer.echo("Watching. Ctrl-C stops.", err=True)
        for event in subscription:
            print_event(event, as_json)

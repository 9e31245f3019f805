"""`ontal streams`."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.arguments import ClassesOption
from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, print_table, printable
from ontal.cli.stream_options import (
    ActionsOption,
    CropOption,
    EarlyOption,
    ThresholdOption,
    preview_actions,
    stream_config,
)
from ontal.settings import ConnectionSettings

if TYPE_CHECKING:
    from ontal_client import Stream

app = typer.Typer(no_args_is_help=True, help="Add, list and remove a server's cameras.")

CONNECT_SECONDS = 10.0

Id = Annotated[str, typer.Argument(help="The stream's id.")]


@app.command()
@with_settings
def add(
    id: Id,
    url: Annotated[str, typer.Argument(help="RTSP, RTMP, HLS or HTTP; - reads it from stdin.")],
    connection: ConnectionSettings,
    model: Annotated[str, typer.Option(help="A model in the server's registry.")] = "",
    actions: ActionsOption = None,
    threshold: ThresholdOption = None,
    classes: ClassesOption = None,
    early: EarlyOption = False,
    crop: CropOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have the server pull a camera, now and after every restart."""
    from ontal_client.v1.ontal_pb2 import STREAM_STATE_CONNECTING, STREAM_STATE_ONLINE

    config = stream_config(threshold, classes, early, crop)
    config.id, config.model = id, model
    config.actions.extend(preview_actions(actions, model))
    if url == "-":
        url = typer.get_text_stream("stdin").readline().strip()
    with connected(connection) as client:
        stream, deadline = client.add_stream(config, url), time.monotonic() + CONNECT_SECONDS
        while stream.state == STREAM_STATE_CONNECTING and time.monotonic() < deadline:
            time.sleep(0.1)  # or a wrong address or password would look fine
            stream = client.get_stream(id)
    _print_streams([stream], as_json)
    if stream.state != STREAM_STATE_ONLINE:
        typer.echo("No video has come yet. It was added, and the server keeps trying.", err=True)


@app.command("list")
@with_settings
def list_streams(connection: ConnectionSettings, as_json: JsonOption = False) -> None:
    """Show each stream's state, lag, decoder and last error."""
    with connected(connection) as client:
        streams = client.list_streams()
    if streams:
        _print_streams(streams, as_json)
    else:
        typer.echo("The server has no streams.", err=True)


@app.command()
@with_settings
def remove(id: Id, connection: ConnectionSettings) -> None:
    """Stop a stream and forget it."""
    with connected(connection) as client:
        client.remove_stream(id)
    typer.echo(f"Removed {printable(id)}.", err=True)


def _print_streams(streams: "list[Stream]", as_json: bool) -> None:
    from ontal_client import to_dict

    rows = []
    for stream in streams:
        fields = {"id": stream.config.id, **to_dict(stream)}
        if as_json:
            typer.echo(json.dumps(fields))
        lag = fields["lag_seconds"]
        cells = [fields[name] for name in ("id", "state", "model", "decoder")]
        cells += ["" if lag is None else f"{lag:.2f} s", f"{stream.gap_seconds:.0f} s"]
        rows.append([*cells, stream.worker, stream.url or "pushed", stream.last_error])
    if not as_json:
        header = [
            "ID",
            "STATE",
            "MODEL",
            "DECODER",
            "LAG",
            "GAPS",
            "WORKER",
            "SOURCE",
            "LAST ERROR",
        ]
        print_table(header, rows)

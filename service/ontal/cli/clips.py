"""`ontal clips`."""

import json
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, printable
from ontal.settings import ConnectionSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_client.v1.clips_pb2 import Clip

app = typer.Typer(no_args_is_help=True, help="List and fetch a server's highlight clips.")


@app.command("list")
@with_settings
def list_clips(
    connection: ConnectionSettings,
    stream: Annotated[
        list[str] | None, typer.Option(help="Only this stream; repeat for more.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="Only this class; repeat for more.")
    ] = None,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="The lowest score.")] = 0,
    limit: Annotated[int, typer.Option(min=0, help="The most clips to show; 0 shows all.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """Show the stored clips, newest first."""
    with connected(connection) as client:
        found = client.clips.list(stream or [], classes=classes or [], min_score=min_score)
        clips = list(islice(found, limit or None))
        for clip in clips:
            _print_clip(clip, as_json)
        if not clips:
            typer.echo("There are no such clips.", err=True)
        elif next(found, None):
            typer.echo("There are more; --limit 0 shows all.", err=True)


@app.command()
@with_settings
def get(
    id: Annotated[str, typer.Argument(help="The id of the clip, which is that of its event.")],
    connection: ConnectionSettings,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write, or a folder for it.")
    ] = Path(),
    file: Annotated[
        Literal["original", "browser", "thumbnail"],
        typer.Option(help="browser is H.264, whatever the source's codec."),
    ] = "original",
    wait: Annotated[
        float, typer.Option(min=0, max=3600, help="Seconds to wait for a clip not yet cut.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Save a clip's video or thumbnail."""
    with connected(connection) as client:
        clip = client.clips.get(id, wait_seconds=wait)
        if output.is_dir():
            output /= f"{id}.{'jpg' if file == 'thumbnail' else 'mp4'}"
        try:
            client.clips.save(id, output, file)
        except OSError as error:
            raise InputError(f"{output} cannot be written ({error.strerror}).") from None
    _print_clip(clip, as_json)
    typer.echo(f"Saved {output}.", err=True)


def _print_clip(clip: "Clip", as_json: bool) -> None:
    from ontal_client import to_dict

    if as_json:
        return typer.echo(json.dumps(to_dict(clip)))
    when = clip.action_start_time.ToSeconds()
    notes = " (outlasted the ring)" * clip.outlasted_ring + " (ended early)" * clip.ended_early
    line = (
        f"{clip.id}  {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(when))}  {clip.stream}  "
        f"{clip.label} {clip.score:.2f}  {clip.end_seconds - clip.start_seconds:.1f} s{notes}"
    )
    return typer.echo(printable(line))

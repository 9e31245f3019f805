"""`ontal clips`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ontal.cli.arguments import ClassesOption, StreamsOption, split_names
from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, local_time, printable
from ontal.settings import ConnectionSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_client.v1.clips_pb2 import Clip

app = typer.Typer(no_args_is_help=True, help="List and fetch a server's highlight clips.")


@app.command("list")
@with_settings
def list_clips(
    connection: ConnectionSettings,
    stream: StreamsOption = None,
    classes: ClassesOption = None,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="The lowest score.")] = 0,
    limit: Annotated[int, typer.Option(min=0, help="The most clips to show; 0 shows all.")] = 50,
    save: Annotated[
        Path | None, typer.Option(help="Also save each in this folder, as ID.mp4.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the stored clips, newest first."""
    with connected(connection) as client:
        found = client.clips.list(stream or [], classes=split_names(classes), min_score=min_score)
        clips = list(islice(found, limit or None))
        for clip in clips:
            if save:
                with _writing(save):
                    save.mkdir(parents=True, exist_ok=True)
                    client.clips.save(clip.id, save / Path(f"{clip.id}.mp4").name)
            _print_clip(clip, as_json)
        if save and clips:
            typer.echo(f"Saved {len(clips)} clip{'s' * (len(clips) > 1)} in {save}.", err=True)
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
        with _writing(output):
            client.clips.save(id, output, file)
    _print_clip(clip, as_json)
    typer.echo(f"Saved {output}.", err=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from None


def _print_clip(clip: "Clip", as_json: bool) -> None:
    from ontal_client import to_dict

    if as_json:
        return typer.echo(json.dumps(to_dict(clip)))
    when = clip.action_start_time.ToSeconds()
    notes = " (outlasted the ring)" * clip.outlasted_ring + " (ended early)" * clip.ended_early
    line = (
        f"{clip.id}  {local_time(when)}  {clip.stream}  "
        f"{clip.label} {clip.score:.2f}  {clip.end_seconds - clip.start_seconds:.1f} s{notes}"
    )
    return typer.echo(printable(line))

"""`ontal demo`"""

import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import printable
from ontal.cli.progress import stage_bars
from ontal.cli.serve import with_page
from ontal.settings import ComputeSettings, ServerSettings, features_folder, home
from ontal_models.errors import InputError
from ontal_models.prompts.actions import split_actions

if TYPE_CHECKING:
    from ontal.cli.detecting.sources import Source
    from ontal_client.v1.ontal_pb2 import Event


@with_settings
def demo(
    compute: ComputeSettings,
    video: Annotated[
        Path | None, typer.Argument(help="Your own video, in place of the drawn scene.")
    ] = None,
    actions: Annotated[
        str | None, typer.Option(help="What to find in your video by name, separated by commas.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=8, max=3600, help="The scene's length.")] = 30,
    browser: Annotated[bool, typer.Option(help="Open the page, if run from a terminal.")] = True,
) -> None:
    """Train on a drawn scene and watch another one live, or try --actions on your own video."""
    if bool(video) != bool(actions):
        raise InputError('A video and --actions go together: ontal demo my.mp4 --actions "falling"')
    from ontal.cli.detecting.sources import Source
    from ontal.demo.comparison import lines
    from ontal.demo.scene import Scene
    from ontal_models.video.demuxing import open_file

    scene, model = None, None
    if video and actions:
        with open_file(video):  # refuse before the seconds that loading a model takes
            split_actions(actions)
    else:
        scene, model = Scene.invent(0, seconds), _trained_model(compute)
        (home() / "demo").mkdir(parents=True, exist_ok=True)
        video = scene.write(home() / "demo")

    from ontal.server import running_server

    source, is_watched = Source(video.stem, video), sys.stdin.isatty() and sys.stdout.isatty()
    settings = ServerSettings(model=model, actions=actions, port=0, **asdict(compute))
    with (
        # Its events end with it, and its clips must not push a real server's out of their quota.
        tempfile.TemporaryDirectory(prefix="ontal-demo-") as clips,
        running_server(
            with_page(replace(settings, clip_storage=clips, clip_quota_gigabytes=1))
        ) as server,
        suppress(KeyboardInterrupt),
    ):
        typer.echo(f"Watch at {server.http_url}", err=True)
        if is_watched and browser and server.http_url:
            typer.launch(server.http_url)
        typer.echo(f"Playing {printable(str(video))} to {server.address}, at real speed.", err=True)
        for line in lines(_play(source, server.address), scene):
            typer.echo(line)
        if is_watched:
            typer.echo("Playing it again and again in the page, until Ctrl-C.")
            while True:
                list(_play(source, server.address))


def _trained_model(compute: ComputeSettings) -> str:
    from ontal.demo.model import NAME, train_on_scenes
    from ontal.registry import open_registry
    from ontal_models.devices import choose_device

    registry = open_registry()
    if not registry.versions(NAME):
        typer.echo(f"Training the model {NAME}, this once, from a point label a second.", err=True)
        device = choose_device(compute.device, compute.precision)
        with tempfile.TemporaryDirectory() as folder, stage_bars() as progress:
            model = train_on_scenes(Path(folder), device, features_folder(), progress)
        registry.publish(model)
    return NAME


def _play(source: "Source", address: str) -> Iterator["Event"]:
    """As a file, so that a machine too slow for the video lags behind and skips nothing."""
    import grpc

    from ontal_client import Client, OntalError, StreamConfig

    requests, _ = source.open(real_speed=True, audio=True)
    with Client(address) as client:
        try:
            yield from client.push(StreamConfig(id=source.stream_id), requests)  # type: ignore[misc]
        except OntalError as error:
            if error.code != grpc.StatusCode.ABORTED:
                raise InputError(str(error)) from None
            typer.echo("The stream was removed in the page. Serving until Ctrl-C.", err=True)
            threading.Event().wait()

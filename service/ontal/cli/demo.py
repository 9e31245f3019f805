"""`ontal demo`"""

import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.options import with_settings
from ontal.cli.progress import stage_bars
from ontal.settings import ComputeSettings, ServerSettings, home

if TYPE_CHECKING:
    from ontal.demo.scene import Scene
    from ontal_models.labels.records import Segment


@with_settings
def demo(
    compute: ComputeSettings,
    seconds: Annotated[float, typer.Option(min=8, max=3600, help="The scene's length.")] = 30,
) -> None:
    """Train on a drawn scene, start a server, and stream another scene through it, live."""
    from ontal.demo.model import NAME, train_on_scenes
    from ontal.demo.scene import Scene
    from ontal.server import running_server
    from ontal_models.devices import choose_device
    from ontal_models.registry.store import Registry

    registry = Registry(home() / "models")
    if not registry.versions(NAME):
        typer.echo(f"Training the model {NAME}, this once, from a point label a second.", err=True)
        device = choose_device(compute.device, compute.precision)
        with tempfile.TemporaryDirectory() as folder, stage_bars() as progress:
            model = train_on_scenes(Path(folder), device, home() / "features", progress)
        registry.publish(model)

    scene = Scene.invent(0, seconds)
    (home() / "demo").mkdir(exist_ok=True)
    video = scene.write(home() / "demo")
    with running_server(ServerSettings(model=NAME, port=0, **asdict(compute))) as server:
        typer.echo(f"Playing {video} to the server at {server.address}, at real speed.", err=True)
        _play(scene, video, server.address)
        if sys.stdin.isatty() and sys.stdout.isatty():
            typer.echo(f"Serving until Ctrl-C: try `ontal detect FILE --server {server.address}`.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _play(scene: "Scene", video: Path, address: str) -> None:
    import ontal_client

    typer.echo(f"{'AT':>6}  {'EVENT':<10}{'DETECTED':<34}TRUTH")
    found, false_alarms = set(), 0
    with ontal_client.Client(address) as client:
        config = ontal_client.StreamConfig(id=scene.name)
        for event in client.push(config, ontal_client.video(video, real_speed=True), live=True):
            fields = ontal_client.to_dict(event)
            start, end = fields["start_seconds"], fields["end_seconds"]
            detected = _span(fields["label"] or "", start, end)
            truth = ""
            if fields["kind"] == "completed":
                action = _true_action(scene, fields["label"], start, end)
                detected += f" ({fields['score']:.2f})"
                truth = (
                    _span(action.label, action.start_seconds, action.end_seconds)
                    if action
                    else "none"
                )
                found.add(action)
                false_alarms += action is None
            line = f"{fields['emitted_seconds']:6.2f}  {fields['kind']:<10}{detected:<34}{truth}"
            typer.echo(line.rstrip())
    for action in scene.actions:
        if action not in found:
            typer.echo(f"{'':8}{'missed':<44}{_true_span(action)}")
    hits = len(found - {None})
    typer.echo(f"Found {hits} of {len(scene.actions)} actions, with {false_alarms} false alarms.")


def _true_action(scene: "Scene", label: str, start: float, end: float) -> "Segment | None":
    from ontal_models.evaluation.metrics import evaluate
    from ontal_models.evaluation.predictions import Prediction
    from ontal_models.labels.records import Labels

    prediction = Prediction(scene.name, start, end, label, 1)
    return evaluate(Labels.collect(scene.actions), [prediction]).matches[0].truth


def _true_span(action: "Segment") -> str:
    return _span(action.label, action.start_seconds, action.end_seconds)


def _span(label: str, start: float, end: float | None) -> str:
    return f"{label:<8}{start:6.2f} to {'...' if end is None else format(end, '5.2f')}"

"""`ontal label`"""

import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.arguments import Sampler, positive, split_names
from ontal.cli.options import with_settings
from ontal.cli.printing import printable
from ontal.cli.progress import stage_bars
from ontal.settings import ComputeSettings, home
from ontal_models.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from ontal.labelling.server import Labelling

QUICK_BACKBONE = "microsoft/resnet-18"
# About an hour's work.
MANY_FRAMES = 3000


@with_settings
def label(
    folder: Annotated[Path, typer.Argument(help="A folder of videos.")],
    compute: ComputeSettings,
    labels: Annotated[
        Path | None,
        typer.Option(help="The CSV to write or continue.", show_default="FOLDER/labels.csv"),
    ] = None,
    classes: Annotated[
        str, typer.Option(help="Classes to start with, such as falling,waving.", show_default=False)
    ] = "",
    interval: Annotated[
        float | None,
        typer.Option(callback=positive, help="Seconds between frames.", show_default="1"),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="Frames in all, in place of an interval."),
    ] = None,
    sampler: Annotated[
        Sampler | None,
        typer.Option(help="clustering extracts features first.", show_default="regular"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**32 - 1, help="For random and clustering.")
    ] = None,
    crop: Annotated[
        str | None, typer.Option(help="Show and train on this part: left,top,right,bottom.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="For training and clustering.", show_default="X-CLIP")
    ] = None,
    feature_stride: Annotated[
        float, typer.Option(min=0.02, max=60, help="For training and clustering, in seconds.")
    ] = 0.25,
    updates: Annotated[
        int | None, typer.Option(min=1, help="For each network; by default it follows the data.")
    ] = None,
    # Not `port`, which a settings file gives to the gRPC server.
    page_port: Annotated[
        int | None,
        typer.Option("--port", min=0, max=65535, help="0 takes a free one.", show_default="8750"),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if run from a terminal.")] = True,
) -> None:
    """Label frames in the browser, and train from there. Run it again to go on."""
    import asyncio

    from ontal.labelling.answers import Answers
    from ontal.labelling.footage import Footage, open_videos
    from ontal.labelling.plan import choose_frames
    from ontal.labelling.server import Labelling
    from ontal.labelling.session import Session
    from ontal.labelling.training import Trainer
    from ontal_models.backbones.recipe import DEFAULT_BACKBONE, resolve_recipe
    from ontal_models.video.crop import Crop

    if interval and budget:
        raise InputError("Give --interval or --budget, not both.")
    with stage_bars() as progress:
        videos, problems = open_videos(
            folder, home() / "keyframes", lambda done: progress("Opening videos", done)
        )
    for problem in problems:
        typer.echo(f"Left out: {printable(problem)}", err=True)
    durations = {video: index.duration_seconds for video, index in videos.items()}

    answers = Answers(labels or folder / "labels.csv", videos)
    with answers.locked():
        sampling, crop = answers.notes.sampling, crop or answers.notes.crop
    part = Crop.parse(crop) if crop else None
    sampling.sampler = sampler or sampling.sampler
    sampling.seed = sampling.seed if seed is None else seed
    sampling = sampling.with_interval(interval) if interval else sampling
    sampling = sampling.with_budget(budget, durations) if budget else sampling

    def features(wanted: Sequence[str]) -> tuple[Iterable["np.ndarray"], float]:
        from ontal.cli.recordings import features_of

        recipe = resolve_recipe(backbone or DEFAULT_BACKBONE, feature_stride)
        return features_of(
            [videos[id].path for id in wanted], recipe, compute, part
        ), feature_stride

    times = choose_frames(sampling, durations, features)
    with answers.locked():
        answers.notes.sampling, answers.notes.crop = sampling, crop
        for name in split_names(classes):
            if name not in answers.notes.classes:
                answers.add_class(name)

    options = {
        "labels": answers.points.path,
        "feature-stride": feature_stride,
        "crop": crop,
        "updates": updates,
        "device": compute.device,
        "precision": compute.precision,
    }
    arguments = [f"--{name}={value}" for name, value in options.items() if value]
    offered = {DEFAULT_BACKBONE: "X-CLIP: the default", QUICK_BACKBONE: "ResNet-18: much quicker"}
    labelling = Labelling(
        folder.resolve(),
        Session(answers, times, problems),
        Footage(videos, part),
        Trainer([*arguments, str(folder.resolve())]),
        {backbone: backbone} if backbone else offered,
    )
    asyncio.run(_serve_until_signalled(labelling, page_port, browser and sys.stdout.isatty()))


async def _serve_until_signalled(labelling: "Labelling", port: int | None, browser: bool) -> None:
    import asyncio

    from ontal.labelling.server import serve_page

    state, signalled = labelling.session.act(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with serve_page(labelling, port) as url:
        path = printable(str(labelling.session.answers.points.path))
        typer.echo(f"{state['done']:,} of {state['total']:,} frames are done, in {path}", err=True)
        if state["total"] - state["done"] > MANY_FRAMES:
            typer.echo("For fewer, spread over all the footage, give --budget.", err=True)
        typer.echo(f"Label at {url}")
        typer.echo("Every answer is saved as you give it. Ctrl-C stops.", err=True)
        if browser:
            typer.launch(url)
        await signalled.wait()

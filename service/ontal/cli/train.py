"""`ontal train`"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ontal.cli.models import describe, print_validation
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, printable
from ontal.cli.progress import stage_bars, stage_lines
from ontal.settings import ComputeSettings, features_folder

# With fewer, a class has only a few examples in each validation fold.
FEW_LABELS = 15


@with_settings
def train(
    folder: Annotated[Path, typer.Argument(help="Videos or .npy features, named by video id.")],
    labels: Annotated[Path, typer.Option(help="Points or segments, in any supported format.")],
    name: Annotated[str, typer.Option(help="The model's name in the registry.")],
    compute: ComputeSettings,
    subset: Annotated[
        str, typer.Option(help="The videos to train on, if the labels name subsets.")
    ] = "train",
    groups: Annotated[
        Path | None, typer.Option(help="Which videos show one scene or person: video_id,group.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="X-CLIP by default, or any transformers image model.")
    ] = None,
    feature_stride: Annotated[
        float | None,
        typer.Option(min=0.001, max=60, help="Seconds between snippets; 0.25 for videos."),
    ] = None,
    crop: Annotated[
        str | None, typer.Option(help="Fractions of the picture: left,top,right,bottom.")
    ] = None,
    size: Annotated[
        Literal["small", "medium", "paper"], typer.Option(help="The detector's size.")
    ] = "small",
    teacher: Annotated[
        str,
        typer.Option(help="AAPL's settings for thumos14, fineaction, gtea, beoid or activitynet."),
    ] = "default",
    updates: Annotated[
        int | None, typer.Option(min=1, help="For each network; by default it follows the data.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    marks: Annotated[
        bool, typer.Option(help="Add the events of this model that were marked in the live page.")
    ] = True,
    as_json: JsonOption = False,
    json_progress: Annotated[bool, typer.Option(hidden=True)] = False,  # for `ontal label`
) -> None:
    """Train a model from point or segment labels, and publish it in the registry."""
    from ontal.marks import with_marks
    from ontal.registry import open_registry
    from ontal_models.devices import choose_device
    from ontal_models.labels.reading import read_groups, read_labels
    from ontal_models.training.pipeline import train_model
    from ontal_models.training.preparation import FeatureChoice, prepare_job
    from ontal_models.training.settings import choose_settings
    from ontal_models.video.crop import Crop

    settings = choose_settings(size, teacher, updates, seed)
    device = choose_device(compute.device, compute.precision)
    choice = FeatureChoice(backbone, feature_stride, Crop.parse(crop) if crop else None)
    labelled = read_labels(labels).subset(subset)
    stated_groups = read_groups(groups) if groups else None
    registry = open_registry()
    with stage_lines() if json_progress else stage_bars() as progress:
        job = prepare_job(
            name, folder, labelled, choice, device, features_folder(), progress, stated_groups
        )
        job, marked = with_marks(job, device) if marks else (job, 0)
        if marked:
            typer.echo(f"Marked events added: {marked}. --no-marks leaves them out.", err=True)
        typer.echo(f"Training on {device.device}.", err=True)
        trained = train_model(job, settings, device, progress)
    manifest = registry.publish(trained.model)

    assert manifest.validation
    if as_json:
        typer.echo(json.dumps(describe(registry, manifest)))
    else:
        print_validation(manifest.validation)
        typer.echo(f"Published {manifest.reference}.")
    for label, count in manifest.validation.labels_by_class.items():
        if count < FEW_LABELS:
            typer.echo(
                f"Warning: {printable(label)} has only {count} labels; "
                f"give it {FEW_LABELS} or more.",
                err=True,
            )
    if (serving := registry.resolve(name)).version != manifest.version:
        typer.echo(
            f"{name} still means {serving.reference}; "
            f"switch with `ontal models promote {manifest.reference}`.",
            err=True,
        )

"""`ontal models`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ontal.cli.arguments import split_names
from ontal.cli.printing import JsonOption, print_table, printable
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_models.registry.manifest import Manifest, Validation
    from ontal_models.registry.store import Registry

app = typer.Typer(no_args_is_help=True, help="The model registry.")

ModelArgument = Annotated[
    str, typer.Argument(help="NAME, NAME@VERSION, NAME@ALIAS, a folder or hf://.")
]
AliasOption = Annotated[str, typer.Option(help="The alias to move.")]


@app.command("list")
def list_models(as_json: JsonOption = False) -> None:
    """List every version of every model."""
    registry = _registry()
    rows = []
    for name in registry.names():
        for version in registry.versions(name):
            try:
                rows.append(describe(registry, registry.resolve(f"{name}@{version}")))
            except InputError as error:
                typer.echo(f"Warning: {error}", err=True)
    if as_json:
        for row in rows:
            typer.echo(json.dumps(row))
    elif not rows:
        typer.echo("There are no models yet; `ontal train` makes one.", err=True)
    else:
        print_table(
            ["MODEL", "ALIASES", "CLASSES", "FEATURES", "HELD-OUT AP", "CREATED"],
            [
                [
                    row["reference"],
                    ",".join(row["aliases"]),
                    str(len(row["classes"])),
                    row["recipe"]["backbone"] or ".npy",
                    "" if row["mean_ap"] is None else f"{row['mean_ap']:.1f}",
                    (row["created"] or "")[:10],
                ]
                for row in rows
            ],
        )


@app.command()
def show(
    model: ModelArgument,
    as_json: JsonOption = False,
) -> None:
    """Check a model's files, and describe it."""
    from ontal_models.registry.sources import load_model

    registry = _registry()
    loaded = load_model(model, registry)
    manifest, facts = loaded.manifest, describe(registry, loaded.manifest)
    if as_json:
        return typer.echo(json.dumps(facts))
    recipe, network = manifest.recipe, manifest.network
    rows = {
        "Model": manifest.reference,
        "Aliases": ", ".join(facts["aliases"]),
        "Folder": facts["folder"],
        "Classes": ", ".join(manifest.classes),
        "Backbone": f"{recipe.backbone}@{recipe.revision}" if recipe.backbone else "none (.npy)",
        "Copied from": manifest.backbone_source,
        "Features": f"{recipe.width} wide, every {recipe.stride_seconds:g} s",
        "Crop": str(manifest.crop or ""),
        "Window": f"{network.window} snippets; anchors {', '.join(map(str, network.anchors))}",
        "Parameters": f"{sum(each.numel() for each in loaded.head.parameters()):,}",
        "Threshold": f"{manifest.threshold:g}",
    }
    for key, value in rows.items():
        if value:
            typer.echo(f"{key:<12}{printable(value)}")
    if manifest.validation:
        typer.echo()
        print_validation(manifest.validation)
    return None


@app.command()
def promote(
    model: Annotated[str, typer.Argument(help="NAME@VERSION, or NAME for its newest version.")],
    alias: AliasOption = "production",
) -> None:
    """Make a version the one that its name means. Running servers move to it by themselves."""
    manifest = _registry().promote(model, alias)
    typer.echo(f"{manifest.name}@{alias} is now {manifest.reference}.")


@app.command()
def rollback(name: str, alias: AliasOption = "production") -> None:
    """Undo a model's last promotion."""
    manifest = _registry().rollback(name, alias)
    typer.echo(f"{manifest.name}@{alias} is {manifest.reference} again.")


@app.command()
def export(
    model: ModelArgument, folder: Annotated[Path, typer.Argument(help="The folder to make.")]
) -> None:
    """Write a model and its backbone to a folder, for a machine with no internet."""
    from ontal_models.registry.carrying import export_model
    from ontal_models.registry.sources import load_model

    loaded = load_model(model, _registry())
    export_model(loaded, folder)
    typer.echo(f"Wrote {loaded.manifest.reference} to {folder}.")


@app.command("import")
def import_model(
    source: Annotated[
        str, typer.Argument(help="An ontal model (a folder or hf://), or an OAT checkpoint.")
    ],
    name: Annotated[str, typer.Option(help="Its name in the registry.")],
    classes: Annotated[
        str | None, typer.Option(help="For an OAT checkpoint: its class names, with commas.")
    ] = None,
    feature_stride: Annotated[
        float | None,
        typer.Option(min=0.001, max=60, help="For an OAT checkpoint: seconds between snippets."),
    ] = None,
) -> None:
    """Copy a model into the registry. No pickled code is run."""
    from ontal_models.registry.carrying import import_folder
    from ontal_models.registry.manifest import MANIFEST_FILE
    from ontal_models.registry.oat_checkpoints import import_checkpoint
    from ontal_models.registry.sources import HUB_PREFIX, download_model

    registry = _registry()
    if source.startswith(HUB_PREFIX):
        model = import_folder(download_model(source), name, registry)
    elif Path(source, MANIFEST_FILE).exists():
        model = import_folder(Path(source), name, registry)
    elif not Path(source).exists():
        raise InputError(f"{source} does not exist.")
    elif classes is None or feature_stride is None:
        raise InputError(
            "An OAT checkpoint stores neither class names nor a stride: "
            "give --classes and --feature-stride."
        )
    else:
        model = import_checkpoint(Path(source), name, split_names(classes), feature_stride)
    typer.echo(f"Published {registry.publish(model).reference}.")


def describe(registry: "Registry", manifest: "Manifest") -> dict[str, Any]:
    """The manifest, and what the registry knows about it if this is its copy."""
    name, version = manifest.name, manifest.version
    stored = version in registry.versions(name) and registry.resolve(manifest.reference) == manifest
    aliases = registry.aliases(name) if stored else {}
    return {
        "reference": manifest.reference,
        "aliases": [alias for alias, named in aliases.items() if named == version],
        "folder": str(registry.path(name, version)) if stored else None,
        "mean_ap": manifest.validation.mean_ap if manifest.validation else None,
        **manifest.model_dump(mode="json"),
    }


def print_validation(validation: "Validation") -> None:
    measure = "at the labelled points" if validation.labels == "points" else "over tIoU 0.3 to 0.7"
    typer.echo(f"Average precision on held-out recordings, {measure}:")
    precisions = {name: f"{ap:.1f}" for name, ap in validation.ap_by_class.items()}
    rows = [
        [name, str(count), precisions.get(name, "")]
        for name, count in validation.labels_by_class.items()
    ]
    print_table(
        ["CLASS", validation.labels.upper(), "AP"],
        [*rows, ["mean", "", f"{validation.mean_ap:.1f}"]],
    )


def _registry() -> "Registry":
    from ontal.registry import open_registry

    return open_registry()

"""A model together with its backbone, for a machine that cannot download one."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ontal_models.backbones.checkpoints import find_checkpoint
from ontal_models.errors import InputError
from ontal_models.registry.manifest import Manifest, check_name, read_manifest
from ontal_models.registry.model import (
    BACKBONE_FOLDER,
    Model,
    read_model,
    write_model,
)
from ontal_models.registry.store import Registry

# By their SHA-256, so that imported models share one backbone, on disk and in a server.
REGISTRY_BACKBONES = ".backbones"


def export_model(model: Model, folder: Path) -> None:
    manifest, recipe = model.manifest, model.manifest.recipe
    with _whole_or_nothing(folder) as draft:
        if recipe.backbone:
            checkpoint = find_checkpoint(recipe.backbone, recipe.revision)
            copy = checkpoint.copy_to(draft / BACKBONE_FOLDER)
            manifest = _with_backbone(manifest, f"./{BACKBONE_FOLDER}", copy.revision)
            source = manifest.backbone_source or f"{recipe.backbone}@{recipe.revision}"
            manifest = manifest.model_copy(update={"backbone_source": source})
        write_model(model, manifest, draft)


def import_folder(folder: Path, name: str, registry: Registry) -> Model:
    """The model, ready to publish. A backbone that it carries is put into the registry."""
    check_name(name)
    model = read_model(folder, read_manifest(folder, str(folder)))
    manifest = model.manifest.model_copy(update={"name": name})
    recipe = manifest.recipe
    if recipe.backbone and Path(recipe.backbone).is_relative_to(folder.resolve()):
        if not isinstance(registry.folder, Path):
            raise InputError("A model that carries its backbone needs a registry that is a folder.")
        checkpoint = find_checkpoint(recipe.backbone, recipe.revision)
        place = f"{REGISTRY_BACKBONES}/{checkpoint.revision}"
        if not (registry.folder / place).exists():
            with _whole_or_nothing(registry.folder / place) as draft:
                checkpoint.copy_to(draft)
        manifest = _with_backbone(manifest, f"../../{place}", checkpoint.revision)
    model.manifest = manifest
    return model


def _with_backbone(manifest: Manifest, backbone: str, revision: str) -> Manifest:
    recipe = manifest.recipe.model_copy(update={"backbone": backbone, "revision": revision})
    return manifest.model_copy(update={"recipe": recipe})


@contextmanager
def _whole_or_nothing(folder: Path) -> Iterator[Path]:
    draft = folder.parent / f".draft-{uuid.uuid4().hex}"
    try:
        if folder.exists():
            raise InputError(f"{folder} exists already; name a new folder.")
        draft.mkdir(parents=True)
        yield draft
        draft.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)

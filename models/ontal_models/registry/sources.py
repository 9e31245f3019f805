"""Models that an operator may name. Clients get `Registry.load` alone."""

from pathlib import Path

from ontal_models.errors import InputError, cause_of
from ontal_models.registry.manifest import MANIFEST_FILE, read_manifest
from ontal_models.registry.model import (
    BACKBONE_FOLDER,
    WEIGHTS_FILE,
    Model,
    read_model,
)
from ontal_models.registry.store import Registry, UnknownModel

HUB_PREFIX = "hf://"


def load_model(reference: str, registry: Registry) -> Model:
    """A name in the registry, a folder, or hf://OWNER/REPOSITORY[@REVISION]."""
    if reference.startswith(HUB_PREFIX):
        folder = download_model(reference)
    else:
        try:
            return registry.load(reference)
        except UnknownModel:
            folder = Path(reference).expanduser()
            if not (folder / MANIFEST_FILE).exists():
                if folder.is_dir() and folder.name != reference:
                    raise InputError(f"{folder} holds no {MANIFEST_FILE}.") from None
                raise
    return read_model(folder, read_manifest(folder, reference))


def download_model(reference: str) -> Path:
    import huggingface_hub

    repository, _, revision = reference.removeprefix(HUB_PREFIX).partition("@")
    try:
        folder = huggingface_hub.snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=[MANIFEST_FILE, WEIGHTS_FILE, f"{BACKBONE_FOLDER}/*"],
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download {reference}: {cause_of(error)}.") from None
    return Path(folder)

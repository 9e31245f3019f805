"""Finding a backbone's files, in a folder or on the Hugging Face Hub."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub  # which loads its parts on first use, and a folder needs none

from ontal_models.errors import InputError, cause_of

# Never pickled weights, and never code.
WANTED_FILES = [
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str
    folder: Path

    def read_json(self, filename: str) -> dict[str, Any]:
        return json.loads((self.folder / filename).read_bytes())

    def fetch(self, filename: str) -> Path:
        """A file that only some uses need, and so is not downloaded with the rest."""
        if (self.folder / filename).exists():
            return self.folder / filename
        if Path(self.name).is_dir():
            raise InputError(f"The backbone {self.name} has no {filename}.")
        try:
            return Path(
                huggingface_hub.hf_hub_download(self.name, filename, revision=self.revision)
            )
        except Exception as error:  # as in _download
            raise InputError(
                f"The {filename} of {self.name} could not be downloaded ({cause_of(error)})."
            ) from None

    @property
    def weight_files(self) -> list[Path]:
        return sorted(self.folder.glob("model*.safetensors"))

    def copy_to(self, folder: Path) -> "Checkpoint":
        folder.mkdir(exist_ok=True)
        for path in _wanted_files(self.folder):
            shutil.copyfile(path, folder / path.name)
        return _in_folder(folder, None)


def find_checkpoint(backbone: str, revision: str | None = None) -> Checkpoint:
    """A complete copy in the cache is used as it is, without asking the network."""
    if Path(backbone).is_dir():
        return _in_folder(Path(backbone).resolve(), revision)
    if backbone.startswith((".", "/", "~")):
        raise InputError(f"The backbone folder {backbone} does not exist.")
    name, _, named_revision = backbone.partition("@")
    revision = revision or named_revision or None
    try:
        folder = _snapshot(name, revision, local_files_only=True)
        _check_complete(name, folder)
    except (OSError, ValueError, InputError):
        folder = _download(name, revision)
    return Checkpoint(name, folder.name, folder)


def _snapshot(name: str, revision: str | None, local_files_only: bool) -> Path:
    return Path(
        huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=WANTED_FILES, local_files_only=local_files_only
        )
    )


def _download(name: str, revision: str | None) -> Path:
    try:
        folder = _snapshot(name, revision, local_files_only=False)
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise InputError(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({cause_of(error)})."
        ) from None
    _check_complete(name, folder)
    return folder


def _in_folder(folder: Path, revision: str | None) -> Checkpoint:
    _check_complete(str(folder), folder)
    digest = hashlib.sha256()
    for path in _wanted_files(folder):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    if revision not in (None, digest.hexdigest()):
        raise InputError(f"The backbone in {folder} has changed since the model was trained.")
    return Checkpoint(str(folder), digest.hexdigest(), folder)


def _wanted_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in WANTED_FILES for path in folder.glob(pattern))


def _check_complete(name: str, folder: Path) -> None:
    for pattern in WANTED_FILES[:3]:
        if not any(folder.glob(pattern)):
            raise InputError(f"The backbone {name} has no {pattern.replace('*', '')}.")

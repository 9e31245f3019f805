"""A model in memory, and as a folder: a manifest and safetensors weights. Nothing is pickled."""

import hashlib
from pathlib import Path

import safetensors.torch
from torch import nn

from ontal_models.aapl.network import TeacherNetwork
from ontal_models.devices import Compute
from ontal_models.durable_files import write_durably
from ontal_models.errors import InputError
from ontal_models.oat.head import Head
from ontal_models.oat.network import OatNetwork
from ontal_models.oat.stepping import SteppingHead
from ontal_models.registry.manifest import MANIFEST_FILE, Manifest
from ontal_models.standardisation import Standardise

WEIGHTS_FILE = "weights.safetensors"
BACKBONE_FOLDER = "backbone"  # of an exported model


class Model(nn.Module):
    """The networks that a manifest describes. They start with random weights."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.manifest = manifest
        width, classes = manifest.recipe.width, len(manifest.classes)
        self.standardise = Standardise(width, manifest.standardised)
        members = [OatNetwork(manifest.network, width, classes) for _ in range(manifest.members)]
        self.head = Head(members, manifest.decoding)
        self.teachers = nn.ModuleList()
        if teacher := manifest.teacher:
            self.teachers.extend(
                TeacherNetwork(teacher.network, width, classes) for _ in range(teacher.members)
            )
        self.eval().requires_grad_(False)

    def head_on(self, compute: Compute) -> SteppingHead:
        return SteppingHead(self.head, compute)


def write_model(model: Model, manifest: Manifest, folder: Path) -> Manifest:
    weights = safetensors.torch.save(model.state_dict())
    checksums = {WEIGHTS_FILE: hashlib.sha256(weights).hexdigest()}
    manifest = manifest.model_copy(update={"checksums": checksums})
    write_durably(folder / WEIGHTS_FILE, weights)
    write_durably(folder / MANIFEST_FILE, manifest.model_dump_json(indent=2).encode() + b"\n")
    return manifest


def read_model(folder: Path, manifest: Manifest) -> Model:
    what = f"The weights of {manifest.reference}"
    try:
        weights = (folder / WEIGHTS_FILE).read_bytes()
    except OSError as error:
        raise InputError(f"{what} cannot be read: {error.strerror}.") from None
    if hashlib.sha256(weights).hexdigest() != manifest.checksums.get(WEIGHTS_FILE):
        raise InputError(f"{what} are damaged: their checksum is not the manifest's.")
    try:
        model = Model(manifest)
        model.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{what} do not fit the network in its manifest.") from None
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise InputError(f"{what} hold NaN or infinity.")
    return model

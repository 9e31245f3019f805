"""What a stored model says about itself. Free of torch, which takes a second to import."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ontal_models.aapl.facts import TeacherFacts
from ontal_models.errors import InputError
from ontal_models.oat.decoding import Decoding
from ontal_models.oat.shape import NetworkShape
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 1
MAX_CLASSES = 1000
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{name!r} cannot be a model's name: use up to 64 letters, digits, '_', '.' and '-', "
            "starting with a letter or digit."
        )
    return name


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))} {problem['msg']}"


class Validation(BaseModel):
    """Figures on held-out recordings, in percent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Against segments, AP is the mean over tIoU 0.3 to 0.7. Against points, it is at the points.
    labels: Literal["points", "segments"]
    ap_by_class: dict[str, float]
    labels_by_class: dict[str, int]
    recordings: int
    seconds: float
    seed: int

    @property
    def mean_ap(self) -> float:
        return sum(self.ap_by_class.values()) / max(1, len(self.ap_by_class))


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
    version: int = Field(default=0, ge=0)  # 0 until it is published
    created: datetime | None = None
    classes: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    recipe: FeatureRecipe
    backbone_source: str | None = None  # where the backbone of an exported model was copied from
    crop: Crop | None = None
    # False for imported networks, which take their features as they come.
    standardised: bool = True
    network: NetworkShape
    members: int = Field(default=1, ge=1, le=16)
    decoding: Decoding = Decoding()
    threshold: float = Field(default=0.5, ge=0, le=1)
    teacher: TeacherFacts | None = None
    validation: Validation | None = None
    checksums: dict[str, str] = {}  # SHA-256, by file name

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        if self.recipe.width % self.network.projections:
            raise ValueError(f"features of width {self.recipe.width} have no two equal halves")
        return self


def read_manifest(folder: Path, what: str) -> Manifest:
    """`what` names the model in messages, which may reach clients and so hold no path."""
    try:
        document = json.loads((folder / MANIFEST_FILE).read_bytes())
        if (version := document["format_version"]) != FORMAT_VERSION:
            raise InputError(f"{what} has format version {version}, which needs a newer ontal.")
        return _placed_in(folder, Manifest.model_validate(document))
    except OSError as error:
        raise InputError(f"Cannot read the manifest of {what}: {error.strerror}.") from None
    except ValidationError as error:
        raise InputError(f"The manifest of {what} is wrong: {first_problem(error)}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"The manifest of {what} is damaged.") from None


def _placed_in(folder: Path, manifest: Manifest) -> Manifest:
    """A backbone that starts with a dot lies relative to the model's folder, and moves with it."""
    backbone = manifest.recipe.backbone or ""
    if not backbone.startswith("."):
        return manifest
    recipe = manifest.recipe.model_copy(update={"backbone": str((folder / backbone).resolve())})
    return manifest.model_copy(update={"recipe": recipe})

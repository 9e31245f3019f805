"""What a stored model says about itself."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ontal_models.aapl.facts import TeacherFacts
from ontal_models.errors import InputError
from ontal_models.oat.head import Decoding
from ontal_models.oat.shape import NetworkShape
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop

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

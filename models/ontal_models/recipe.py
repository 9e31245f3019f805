"""Everything that decides what a feature means. A model carries its recipe."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ontal_models.errors import InputError

DEFAULT_STRIDE_SECONDS = 0.25
MAX_WIDTH = 65_536


class FeatureRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Goes up whenever the same settings would give other features.
    version: Literal[1] = 1
    # A hub name or a folder. None for a model trained from .npy features, which refuses video.
    backbone: str | None = None
    # The hub commit, or the SHA-256 of a folder's files.
    revision: str | None = None
    stride_seconds: float = Field(default=DEFAULT_STRIDE_SECONDS, gt=0, allow_inf_nan=False)
    width: int = Field(ge=1, le=MAX_WIDTH)
    # A snippet's clip is the newest `clip_frames` pictures, each squeezed to a square.
    clip_frames: int = Field(default=1, ge=1, le=64)
    frames_per_stride: int = Field(default=1, ge=1, le=1024)
    image_size: int = Field(default=224, ge=8, le=1024)

    def require_backbone(self) -> str:
        if self.backbone is None:
            raise InputError(
                "This model was trained from .npy features, so it takes features and not video."
            )
        return self.backbone

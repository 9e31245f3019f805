"""Everything that decides what a feature means. A model carries its recipe."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ontal_models.backbones.feature_files import MAX_WIDTH
from ontal_models.errors import InputError

DEFAULT_BACKBONE = "microsoft/xclip-base-patch32"
DEFAULT_STRIDE_SECONDS = 0.25
MIN_STRIDE_SECONDS = 0.02
MAX_STRIDE_SECONDS = 60.0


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


def resolve_recipe(
    backbone: str = DEFAULT_BACKBONE, stride_seconds: float = DEFAULT_STRIDE_SECONDS
) -> FeatureRecipe:
    """Pin a hub name, `NAME@REVISION` or a folder, downloading it unless it is in the cache."""
    # Decoder processes import this module, and must stay free of torch.
    from ontal_models.backbones.checkpoints import find_checkpoint
    from ontal_models.backbones.networks import load_network
    from ontal_models.devices import choose_device

    if not MIN_STRIDE_SECONDS <= stride_seconds <= MAX_STRIDE_SECONDS:
        raise InputError(
            f"The feature stride must be from {MIN_STRIDE_SECONDS:g} to "
            f"{MAX_STRIDE_SECONDS:g} seconds, not {stride_seconds:g}."
        )
    checkpoint = find_checkpoint(backbone)
    network = load_network(checkpoint, choose_device("cpu"))
    return FeatureRecipe(
        backbone=checkpoint.name,
        revision=checkpoint.revision,
        stride_seconds=stride_seconds,
        width=network.width,
        clip_frames=network.clip_frames,
        # A whole number, so that overlapping clips share their pictures.
        frames_per_stride=max(1, round(stride_seconds * network.frames_per_second)),
        image_size=network.image_size,
    )

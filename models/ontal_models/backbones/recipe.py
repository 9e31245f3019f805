"""Making the recipe for a backbone."""

from ontal_models.errors import InputError
from ontal_models.recipe import DEFAULT_STRIDE_SECONDS, FeatureRecipe

DEFAULT_BACKBONE = "microsoft/xclip-base-patch32"
MIN_STRIDE_SECONDS = 0.02
MAX_STRIDE_SECONDS = 60.0


def resolve_recipe(
    backbone: str = DEFAULT_BACKBONE, stride_seconds: float = DEFAULT_STRIDE_SECONDS
) -> FeatureRecipe:
    """Pin a hub name, `NAME@REVISION` or a folder, downloading it unless it is in the cache."""
    # Commands import this module for its defaults, and must start without torch.
    from ontal_models.backbones.checkpoints import find_checkpoint
    from ontal_models.backbones.networks import load_network
    from ontal_models.devices import choose_device

    if not MIN_STRIDE_SECONDS <= stride_seconds <= MAX_STRIDE_SECONDS:
        raise InputError(
            f"The feature stride must be from {MIN_STRIDE_SECONDS:g} to "
            f"{MAX_STRIDE_SECONDS:g} seconds, not {stride_seconds:g}."
        )
    checkpoint = find_checkpoint(backbone)
    network = load_network(checkpoint, choose_device("cpu", "fp32"))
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

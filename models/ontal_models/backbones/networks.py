"""What every backbone network offers, and the choice between them."""

from typing import Protocol

from safetensors import SafetensorError
from torch import Tensor

from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.backbones.xclip import XClip
from ontal_models.devices import Compute
from ontal_models.errors import InputError, cause_of


class Network(Protocol):
    """Split in two, so that work on one picture is done once however many clips hold it."""

    width: int
    image_size: int
    clip_frames: int
    frames_per_second: float  # 0 for one picture a snippet

    def encode_pictures(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """uint8 [N, size, size, 3] -> parts, each [N, ...]."""

    def describe_clips(self, *parts: Tensor) -> tuple[Tensor]:
        """Parts, each [B, clip_frames, ...] and oldest first -> float32 features [B, width]."""


def load_network(checkpoint: Checkpoint, compute: Compute) -> Network:
    try:
        if checkpoint.read_json("config.json")["model_type"] == "xclip":
            return XClip(checkpoint, compute)
        # Importing transformers takes seconds, which the default backbone does without.
        from ontal_models.backbones.image_models import ImageModel

        return ImageModel(checkpoint, compute)
    except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The backbone {checkpoint.name} is neither X-CLIP nor an image model that "
            f"transformers can run ({type(error).__name__}: {cause_of(error)})."
        ) from None

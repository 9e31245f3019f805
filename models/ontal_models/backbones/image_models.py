"""Any transformers image model as a backbone: one picture a snippet, embedded once."""

import torch
import transformers
from torch import Tensor, nn

from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.backbones.layers import PixelScaling
from ontal_models.backbones.motion import brightness, motion_maps, motion_profile, recent_motion
from ontal_models.devices import Compute

DEFAULT_IMAGE_SIZE = 224


class ImageModel:
    clip_frames = 2
    frames_per_second = 0.0

    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        self._model = _load_vision_tower(checkpoint).to(compute.device, compute.dtype)
        self._scale_pixels = PixelScaling(checkpoint, compute)
        self.image_size = _image_size(checkpoint)
        shape = (self.clip_frames, self.image_size, self.image_size, 3)
        with torch.inference_mode():
            parts = self.encode_pictures(torch.zeros(shape, dtype=torch.uint8).to(compute.device))
            self.width = self.describe_clips(*(part[None] for part in parts))[0].shape[1]

    def encode_pictures(self, pictures: Tensor) -> tuple[Tensor, ...]:
        output = self._model(pixel_values=self._scale_pixels(pictures).permute(0, 3, 1, 2))
        return _pooled(output).float(), brightness(pictures)

    def describe_clips(self, *parts: Tensor) -> tuple[Tensor]:
        """The feature: what is shown, how that changed over the stride, and where it moved."""
        embeddings, clip_brightness = parts
        previous, newest = embeddings.unbind(dim=1)
        motion = recent_motion(motion_maps(clip_brightness))
        feature = [newest, newest - previous, motion_profile(motion), motion.flatten(1)]
        return (torch.cat(feature, dim=1),)


def _load_vision_tower(checkpoint: Checkpoint) -> nn.Module:
    # It would otherwise report each weight of the classifier that is left out.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModel.from_pretrained(
        checkpoint.folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
    )
    tower = getattr(model, "vision_model", model)  # CLIP and SigLIP also have a text tower
    if tower.main_input_name != "pixel_values":
        raise ValueError(f"it takes {tower.main_input_name}, not pictures")
    # A classifier's checkpoint lacks the pooler, which would get other random weights each time.
    if any(name.startswith("pooler.") for name in report["missing_keys"]):
        tower.pooler = None
    missing = [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    if missing:
        raise ValueError(f"it has no weights for {min(missing)}")
    return tower.eval().to(memory_format=torch.channels_last)


def _pooled(output: transformers.utils.ModelOutput) -> Tensor:
    if output.get("pooler_output") is not None:
        return output["pooler_output"].flatten(1)
    hidden = output["last_hidden_state"]  # tokens [N, L, D] or a map [N, D, H, W]
    return hidden.mean(dim=1 if hidden.ndim == 3 else (2, 3))


def _image_size(checkpoint: Checkpoint) -> int:
    """The side of what the checkpoint's own processor gives, whose settings have many shapes."""
    settings = checkpoint.read_json("preprocessor_config.json")
    size = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = size or settings.get("size") or DEFAULT_IMAGE_SIZE
    return size if isinstance(size, int) else size.get("height") or size["shortest_edge"]

"""The baseline: what a careful user would write with PyAV and transformers alone.

It has the server's backbone, feature, head and stride, and converts only the frames it samples,
but runs the stock processor and model in fp32, one clip at a time.
"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import torch
import transformers
from torch.nn import functional

from ontal_models.backbones import motion
from ontal_models.backbones.checkpoints import find_checkpoint
from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.oat.detections import StreamOptions
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.model import Model


class PlainPipeline:
    def __init__(self, model: Model, device: str) -> None:
        self._recipe = recipe = model.manifest.recipe
        compute = choose_device(device, "fp32")
        folder = find_checkpoint(recipe.require_backbone(), recipe.revision).folder
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._processor = transformers.VideoMAEImageProcessorPil.from_pretrained(
            folder,
            size={"height": recipe.image_size, "width": recipe.image_size},
            do_center_crop=False,
        )
        self._xclip = transformers.XCLIPModel.from_pretrained(folder).to(compute.device)
        self._detector = Detector(model, compute)

    def detect(self, path: Path) -> int:
        """Returns the number of snippets analysed."""
        slot, count = self._detector.open(StreamOptions()), 0
        for clip in clips(path, self._recipe):
            self._detector.step([slot], self.feature(clip))
            count += 1
        self._detector.close(slot)
        return count

    @torch.inference_mode()
    def feature(self, clip: list[np.ndarray]) -> torch.Tensor:
        xclip, device = self._xclip, self._xclip.device
        pixels = self._processor(clip, return_tensors="pt").pixel_values.to(device)
        video = xclip.get_video_features(pixels)
        newest = xclip.vision_model.post_layernorm(video.last_hidden_state[-2:]).mean(dim=0)
        std = torch.tensor(self._processor.image_std, device=device)
        brightness = (pixels * 255 * std[:, None, None]).sum(dim=2)  # less a constant
        maps = motion.motion_maps(brightness, round((len(newest) - 1) ** 0.5))
        weights = functional.normalize(maps.mean(dim=1).flatten(1) + 1e-4, p=1, dim=1)
        parts = [
            video.pooler_output,
            xclip.visual_projection(newest[:1]),
            weights @ newest[1:],
            motion.motion_profile(motion.recent_motion(maps)),
        ]
        return torch.cat(parts, dim=1)


def clips(path: Path, recipe: FeatureRecipe) -> Iterator[list[np.ndarray]]:
    """For a video of a constant frame rate that starts at zero."""
    interval = recipe.stride_seconds / recipe.frames_per_stride
    window: deque[np.ndarray] = deque(maxlen=recipe.clip_frames)
    sample = 1
    with av.open(str(path)) as container:
        track = container.streams.video[0]
        track.thread_count = 1
        for frame in container.decode(track):
            if not window:
                window.extend([frame.to_ndarray(format="rgb24", threads=1)] * recipe.clip_frames)
            while sample * interval < frame.time + 1 / track.average_rate + 1e-3:
                window.append(frame.to_ndarray(format="rgb24", threads=1))
                if sample % recipe.frames_per_stride == 0:
                    yield list(window)
                sample += 1

"""X-CLIP's video encoder (Ni et al., ECCV 2022), run straight from a transformers checkpoint.

It computes what `XCLIPModel.get_video_features` does, less all that is thrown away there: the
text tower, the message tokens' own outputs, and the last layer's patches of older frames.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from ontal_models.backbones import motion
from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.backbones.clip_layers import Attention, Layer, Weights
from ontal_models.backbones.int8 import Int8Layer
from ontal_models.backbones.layers import Dense, PixelScaling
from ontal_models.backbones.rotation import rotate
from ontal_models.devices import Compute

NEWEST_FRAMES = 2


class _Messages:
    """What each frame hears of the others in its clip, from their class tokens."""

    def __init__(self, weights: Weights, heads: int) -> None:
        self._project = weights.dense("message_fc")
        self._norm = weights.norm("message_ln")
        self._attention = Attention(weights.under("message_attn"), heads)

    def __call__(self, tokens: Tensor, clips: int) -> Tensor:
        messages = self._project(tokens[:, 0].contiguous()).unflatten(0, (clips, -1))
        normed = self._norm(messages)
        return self._attention.added_to(messages, normed, normed).flatten(0, 1)[:, None]


class XClip:
    frames_per_second = 8.0

    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        config = checkpoint.read_json("config.json")["vision_config"]
        self._is_int8 = compute.precision == "int8"
        if self._is_int8:  # oneDNN's int8 kernels read and write fp32 at no extra cost
            compute = replace(compute, precision="fp32")
        weights = Weights.read(checkpoint, config, compute)
        vision = weights.under("vision_model")
        self.image_size: int = config["image_size"]
        self.clip_frames: int = config["num_frames"]
        self.width: int = (
            2 * config["mit_hidden_size"] + config["hidden_size"] + motion.PROFILE_WIDTH
        )

        self._scale_pixels = PixelScaling(checkpoint, compute)
        self._patch_size = config["patch_size"]
        self._grid = self.image_size // self._patch_size
        patch_weight = vision["embeddings.patch_embedding.weight"].permute(0, 2, 3, 1)
        self._embed_patches = Dense(patch_weight.flatten(1), None, compute)
        self._class_token = vision.constant("embeddings.class_embedding")
        self._positions = vision.constant("embeddings.position_embedding.weight")
        self._first_norm = vision.norm("pre_layernorm")

        heads = config["num_attention_heads"]
        layers = (vision.under(f"encoder.layers.{n}") for n in range(config["num_hidden_layers"]))
        if self._is_int8:
            layers = (Int8Layer.of(layer) for layer in layers)
        self._layers = [(_Messages(layer, heads), Layer(layer, heads)) for layer in layers]
        self._last_norm = vision.norm("post_layernorm")
        self._project = Dense(weights["visual_projection.weight"], None, compute)

        self._frame_positions = weights.constant("mit.position_embedding")
        self._integration_layers = [
            Layer(weights.under(f"mit.encoder.layers.{n}"), config["mit_num_attention_heads"])
            for n in range(config["mit_num_hidden_layers"])
        ]

    def encode_pictures(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """Up to the first layer, where frames start to exchange messages."""
        count, patch, grid = len(pictures), self._patch_size, self._grid
        patches = pictures.view(count, grid, patch, grid, patch, 3).transpose(2, 3)
        patches = self._scale_pixels(patches).reshape(count, grid * grid, -1)
        class_tokens = self._class_token.expand(count, 1, -1)
        tokens = torch.cat([class_tokens, self._embed_patches(patches)], dim=1)
        tokens = self._first_norm(tokens + self._positions)
        return (rotate(tokens) if self._is_int8 else tokens, motion.brightness(pictures))

    def describe_clips(self, *parts: Tensor) -> tuple[Tensor]:
        tokens, brightness = parts
        frames, newest_patches = self._embed_frames(tokens)
        maps = motion.motion_maps(brightness, self._grid)
        weights = functional.normalize(maps.mean(dim=1).flatten(1) + 1e-4, p=1, dim=1)
        feature = [
            self._integrate(frames),  # the clip
            frames[:, -NEWEST_FRAMES:].float().mean(dim=1),  # its newest frames
            (weights[:, :, None] * newest_patches.float().mean(dim=1)).sum(dim=1),  # what moves
            motion.motion_profile(motion.recent_motion(maps)),  # how much, and where
        ]
        return (torch.cat(feature, dim=1),)

    def _embed_frames(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's embedding [B, frames, E], and the newest ones' patches [B, 2, L - 1, D]."""
        clips = len(tokens)
        tokens = tokens.flatten(0, 1)
        for messages, layer in self._layers[:-1]:
            tokens = layer(tokens, messages(tokens, clips))

        def split(of_frames: Tensor) -> list[Tensor]:
            by_clip = of_frames.unflatten(0, (clips, -1))
            return [part.flatten(0, 1) for part in by_clip.tensor_split([-NEWEST_FRAMES], dim=1)]

        messages, layer = self._layers[-1]
        older, newest = zip(split(tokens), split(messages(tokens, clips)), strict=True)
        older_out = self._finish(layer(*older, class_token_only=True), clips)
        newest_out = self._finish(layer(*newest), clips)
        class_tokens = torch.cat([older_out[:, :, 0], newest_out[:, :, 0]], dim=1)
        return self._project(class_tokens), newest_out[:, :, 1:]

    def _finish(self, tokens: Tensor, clips: int) -> Tensor:
        tokens = rotate(tokens, back=True) if self._is_int8 else tokens
        return self._last_norm(tokens).unflatten(0, (clips, -1))

    def _integrate(self, frames: Tensor) -> Tensor:
        tokens = frames + self._frame_positions
        for layer in self._integration_layers:
            tokens = layer(tokens)
        return (tokens.float() + frames).mean(dim=1)

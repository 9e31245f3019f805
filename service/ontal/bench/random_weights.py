"""Models that cost what trained ones do, and know nothing."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from ontal_models.backbones import motion
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import Model
from ontal_models.training.settings import STUDENTS, Size, TrainingSettings

NAME = "random-weights"
# The architecture of microsoft/xclip-base-patch32.
XCLIP_VISION: dict[str, Any] = {
    "hidden_act": "quick_gelu",
    "hidden_size": 768,
    "image_size": 224,
    "intermediate_size": 3072,
    "layer_norm_eps": 1e-5,
    "mit_hidden_size": 512,
    "mit_intermediate_size": 2048,
    "mit_num_attention_heads": 8,
    "mit_num_hidden_layers": 1,
    "num_attention_heads": 12,
    "num_frames": 8,
    "num_hidden_layers": 12,
    "patch_size": 32,
}
XCLIP_WIDTH = (
    2 * XCLIP_VISION["mit_hidden_size"] + XCLIP_VISION["hidden_size"] + motion.PROFILE_WIDTH
)
CLASSES = 3
# The paper's model is for THUMOS14.
PAPER_WIDTH, PAPER_CLASSES = 4096, 20


def random_model(size: Size = "small", recipe: FeatureRecipe | None = None) -> Model:
    """What `train --size` makes, at its longest window. With no recipe, it takes features only."""
    student, is_paper = STUDENTS[size], size == "paper"
    manifest = Manifest(
        name=NAME,
        classes=tuple(f"class {n}" for n in range(PAPER_CLASSES if is_paper else CLASSES)),
        recipe=recipe or FeatureRecipe(width=PAPER_WIDTH if is_paper else XCLIP_WIDTH),
        network=student.shape,
        members=TrainingSettings.folds if student.ensemble else 1,
        decoding=student.decoding,
        threshold=0,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = Model(manifest)
    # Left to chance, a head gives no events or hundreds a minute, and each costs a write. These
    # biases make it see an action end every few seconds or more, whatever the input.
    for member in model.head.members:
        member.get_parameter("classifier.2.bias")[0] = 3
        member.get_parameter("regressor.2.weight").mul_(0.1)
        member.get_parameter("regressor.2.bias").copy_(torch.tensor([-0.05, 1.5]))
    return model


def write_random_xclip(folder: Path, vision: dict[str, Any] = XCLIP_VISION, seed: int = 0) -> Path:
    """X-CLIP's video half as a transformers checkpoint, without the seconds of importing that."""
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for name, shape in _xclip_shapes(vision).items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) > 1:
            tensors[name] = noise / noise[0].numel() ** 0.5
        else:
            tensors[name] = 0.1 * noise + name.endswith(".weight")
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    config = {
        "model_type": "xclip",
        "projection_dim": vision["mit_hidden_size"],
        "text_config": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1},
        "vision_config": vision,
    }
    pixels = {"size": vision["image_size"], "image_mean": [0.45] * 3, "image_std": [0.25] * 3}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    return folder


def _xclip_shapes(vision: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    width, patch, embedding = vision["hidden_size"], vision["patch_size"], vision["mit_hidden_size"]
    tokens = (vision["image_size"] // patch) ** 2 + 1
    shapes: dict[str, tuple[int, ...]] = {
        "vision_model.embeddings.class_embedding": (width,),
        "vision_model.embeddings.patch_embedding.weight": (width, 3, patch, patch),
        "vision_model.embeddings.position_embedding.weight": (tokens, width),
        "visual_projection.weight": (embedding, width),
        "mit.position_embedding": (1, vision["num_frames"], embedding),
    }
    biased: dict[str, tuple[int, ...]] = {
        f"vision_model.{end}_layernorm": (width,) for end in ("pre", "post")
    }
    for depth in range(vision["mit_num_hidden_layers"]):
        layer = f"mit.encoder.layers.{depth}"
        biased |= _layer_shapes(layer, embedding, vision["mit_intermediate_size"], "self_attn")
    for depth in range(vision["num_hidden_layers"]):
        layer, inner = f"vision_model.encoder.layers.{depth}", vision["intermediate_size"]
        biased |= _layer_shapes(layer, width, inner, "self_attn", "message_attn")
        biased |= {f"{layer}.message_fc": (width, width), f"{layer}.message_ln": (width,)}
    for name, shape in biased.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def _layer_shapes(
    layer: str, width: int, inner: int, *attentions: str
) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        f"{layer}.{attention}.{part}_proj": (width, width)
        for attention in attentions
        for part in ("q", "k", "v", "out")
    }
    shapes |= {f"{layer}.layer_norm1": (width,), f"{layer}.layer_norm2": (width,)}
    return shapes | {f"{layer}.mlp.fc1": (inner, width), f"{layer}.mlp.fc2": (width, inner)}

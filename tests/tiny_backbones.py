"""Backbones with random weights, small enough to run anywhere in a moment."""

import json

import torch
from safetensors.torch import save_file

IMAGE_SIZE = 32
XCLIP_VISION = {
    "hidden_act": "quick_gelu",
    "hidden_size": 32,
    "image_size": IMAGE_SIZE,
    "intermediate_size": 64,
    "layer_norm_eps": 1e-5,
    "mit_hidden_size": 16,
    "mit_intermediate_size": 64,
    "mit_num_attention_heads": 2,
    "mit_num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_frames": 8,
    "num_hidden_layers": 2,
    "patch_size": 16,
}


def tiny_xclip(folder, seed=0):
    """X-CLIP's video half, written by hand because importing transformers takes seconds."""
    shapes = {
        "vision_model.embeddings.class_embedding": (32,),
        "vision_model.embeddings.patch_embedding.weight": (32, 3, 16, 16),
        "vision_model.embeddings.position_embedding.weight": (5, 32),
        "visual_projection.weight": (16, 32),
        "mit.position_embedding": (1, 8, 16),
    }
    weights = {"vision_model.pre_layernorm": (32,), "vision_model.post_layernorm": (32,)}
    weights |= _layer_shapes("mit.encoder.layers.0", 16, ["self_attn"])
    for depth in range(2):
        layer = f"vision_model.encoder.layers.{depth}"
        weights |= _layer_shapes(layer, 32, ["self_attn", "message_attn"])
        weights |= {f"{layer}.message_fc": (32, 32), f"{layer}.message_ln": (32,)}
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) > 1:
            tensors[name] = noise / noise[0].numel() ** 0.5
        else:
            tensors[name] = 0.1 * noise + name.endswith(".weight")
    _write_preprocessor(folder)
    save_file(tensors, folder / "model.safetensors")
    config = {
        "model_type": "xclip",
        "projection_dim": 16,
        "text_config": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1},
        "vision_config": XCLIP_VISION,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _layer_shapes(layer, width, attentions):
    shapes = {
        f"{layer}.{attention}.{part}_proj": (width, width)
        for attention in attentions
        for part in ("q", "k", "v", "out")
    }
    shapes |= {f"{layer}.layer_norm1": (width,), f"{layer}.layer_norm2": (width,)}
    return shapes | {f"{layer}.mlp.fc1": (64, width), f"{layer}.mlp.fc2": (width, 64)}


def tiny_resnet(folder, seed=0):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(seed)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    return save_image_model(ResNetModel(config), folder)


def save_image_model(model, folder):
    _write_preprocessor(folder)
    model.save_pretrained(folder)
    return folder


def _write_preprocessor(folder):
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"size": IMAGE_SIZE, "image_mean": [0.45, 0.5, 0.4], "image_std": [0.25, 0.2, 0.3]}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))

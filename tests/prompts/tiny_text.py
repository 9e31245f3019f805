"""A tiny X-CLIP with its text half too, whose tokens are single bytes."""

import json

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from tests.tiny_backbones import _layer_shapes, tiny_xclip

POSITIONS = 40


def tiny_xclip_with_text(folder):
    tiny_xclip(folder)
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<start>", "<end>"]
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, []))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("<end>", 257), ("<start>", 256))
    tokenizer.save(str(folder / "tokenizer.json"))

    shapes = {
        "text_model.embeddings.token_embedding.weight": (len(tokens), 16),
        "text_model.embeddings.position_embedding.weight": (POSITIONS, 16),
        "text_projection.weight": (16, 16),
    }
    layer = _layer_shapes("text_model.encoder.layers.0", 16, ["self_attn"])
    for name, shape in (layer | {"text_model.final_layer_norm": (16,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    tensors = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    tensors |= {name: torch.randn(shape, generator=generator) / 2 for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")

    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= {
        "hidden_act": "quick_gelu",
        "layer_norm_eps": 1e-5,
        "num_attention_heads": 2,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder

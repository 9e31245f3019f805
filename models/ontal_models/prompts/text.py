"""X-CLIP's text encoder, which computes what `XCLIPModel.get_text_features` does."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ontal_models.backbones.checkpoints import Checkpoint
from ontal_models.backbones.clip_layers import Layer, Weights
from ontal_models.devices import choose_device
from ontal_models.errors import InputError


class TextEncoder:
    """Always on the CPU in fp32: it runs once for a stream, and must not hold up the device."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.read_json("config.json")["text_config"]
        weights = Weights.read(checkpoint, config, choose_device("cpu", "fp32"))
        text = weights.under("text_model")
        self._tokenizer = Tokenizer.from_file(str(checkpoint.fetch("tokenizer.json")))
        self._tokenizer.encode_special_tokens = True  # "<|endoftext|>" in a phrase is only text
        self._words = text["embeddings.token_embedding.weight"]
        self._positions = text["embeddings.position_embedding.weight"]
        self._layers = [
            Layer(text.under(f"encoder.layers.{n}"), config["num_attention_heads"], causal=True)
            for n in range(config["num_hidden_layers"])
        ]
        self._last_norm = text.norm("final_layer_norm")
        self._projection = weights["text_projection.weight"]

    @torch.no_grad()
    def encode(self, sentences: Sequence[str]) -> Tensor:
        """Unit vectors [len(sentences), width]."""
        ids = [torch.tensor(self._tokenizer.encode(sentence).ids) for sentence in sentences]
        lengths = torch.tensor([len(each) for each in ids])
        if lengths.max() > len(self._positions):
            longest = sentences[int(lengths.argmax())]
            raise InputError(f"{longest!r} is too long for the text encoder, which reads English.")
        # No token sees a later one, so padding needs no mask.
        tokens = self._words[pad_sequence(ids, batch_first=True)] + self._positions[: lengths.max()]
        for layer in self._layers:
            tokens = layer(tokens)
        last = self._last_norm(tokens[torch.arange(len(ids)), lengths - 1])
        return functional.normalize(functional.linear(last, self._projection), dim=1)

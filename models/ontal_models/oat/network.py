"""OAT: a transformer that decodes one token for each anchor length from a window of snippets."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ontal_models.oat.shape import NetworkShape


class Outputs(NamedTuple):
    class_logits: Tensor  # [steps, anchors, classes], and one more for background under softmax
    regression: Tensor  # [steps, anchors, 2]: the end's offset and the log length, over the anchor


class Observation(NamedTuple):
    probabilities: Tensor  # [steps, anchors, classes]
    regression: Tensor  # [steps, anchors, 2]
    # [steps, window, classes]: the latest word on each snippet. Empty with no hindsight.
    snippet_logits: Tensor


class CausalConvolution(nn.Module):
    """A residual block of kernel size 3. It pads nothing, so its output is shorter."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.taps = nn.Linear(3 * width, width)
        self.mix = nn.Linear(width, width)

    def forward(self, snippets: Tensor) -> Tensor:
        gap = self.dilation
        newest = snippets[..., 2 * gap :, :]
        taps = torch.cat([snippets[..., : -2 * gap, :], snippets[..., gap:-gap, :], newest], dim=-1)
        return newest + self.mix(functional.gelu(self.taps(taps)))


class OatNetwork(nn.Module):
    positions: Tensor

    def __init__(
        self, shape: NetworkShape, feature_width: int, classes: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        self.projections = nn.ModuleList(
            nn.Linear(feature_width // shape.projections, width // shape.projections)
            for _ in range(shape.projections)
        )
        self.convolutions = nn.Sequential(*(CausalConvolution(width, d) for d in shape.dilations))
        self.snippet_head = nn.Linear(width, shape.hindsight * classes) if shape.hindsight else None
        self.register_buffer("positions", _position_code(shape.window, width), persistent=False)

        layer: dict[str, Any] = {
            "d_model": width,
            "dim_feedforward": shape.feed_forward,
            "dropout": dropout,
            "activation": "gelu",
            "batch_first": True,
            "norm_first": shape.norm_first,
        }
        self.encoder_layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(nhead=shape.encoder_heads, **layer)
                for _ in range(shape.encoder_layers)
            )
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.anchor_tokens = nn.Parameter(torch.randn(len(shape.anchors), width))
        self.decoder_layers = nn.ModuleList(
            nn.TransformerDecoderLayer(nhead=shape.decoder_heads, **layer)
            for _ in range(shape.decoder_layers)
        )
        self.decoder_norm = nn.LayerNorm(width)
        self.classifier = _head(width, classes + (shape.class_activation == "softmax"))
        self.regressor = _head(width, 2)

    def project(self, features: Tensor) -> Tensor:
        """Standardised features [..., feature width], each on its own, so it can be cached."""
        parts = features.chunk(len(self.projections), dim=-1)
        return torch.cat([p(part) for p, part in zip(self.projections, parts, strict=True)], -1)

    def score_snippets(self, contexts: Tensor) -> Tensor:
        """[..., width] to logits [..., hindsight, classes]; row h is the snippet h steps back."""
        assert self.snippet_head is not None
        return self.snippet_head(contexts).unflatten(-1, (self.shape.hindsight, -1))

    def forward(self, windows: Tensor, tokens: Tensor | None = None) -> Outputs:
        """`windows` is [steps, window, width], oldest first, from `convolutions`."""
        memory = self.encoder_norm(self.encoder_layers(windows + self.positions))
        if tokens is None:
            tokens = self.anchor_tokens.expand(len(windows), -1, -1)
        for layer in self.decoder_layers:
            tokens = layer(tokens, memory)
        tokens = self.decoder_norm(tokens)
        return Outputs(self.classifier(tokens), self.regressor(tokens))

    def windows(self, contexts: Tensor) -> Tensor:
        """Every whole window of [streams, snippets, ...], as [streams x steps, window, ...]."""
        return contexts.unfold(1, self.shape.window, 1).movedim(-1, 2).flatten(0, 1)

    def observe(self, queues: Tensor) -> Observation:
        """Step through projected snippets [streams, queue length + steps - 1, width]."""
        return self.observe_windows(self.windows(self.convolutions(queues)))

    def observe_windows(self, windows: Tensor, tokens: Tensor | None = None) -> Observation:
        class_logits, regression = (output.float() for output in self(windows, tokens))
        if self.shape.class_activation == "softmax":
            probabilities = class_logits.softmax(-1)[..., :-1]
        else:
            probabilities = class_logits.sigmoid()
        if not self.shape.hindsight:
            return Observation(probabilities, regression, probabilities[..., :0, :])
        places = torch.arange(self.shape.window, device=windows.device)
        ages = places.flip(0).clamp(max=self.shape.hindsight - 1)
        snippet_logits = self.score_snippets(windows)[..., places + ages, ages, :]
        return Observation(probabilities, regression, snippet_logits.float())


def _head(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))


def _position_code(length: int, width: int) -> Tensor:
    angles = torch.arange(length)[:, None] * 10000 ** (-torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

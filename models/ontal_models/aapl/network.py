"""AAPL's snippet scoring model (section 3.1 of its paper)."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from ontal_models.aapl.facts import TeacherShape
from ontal_models.oat.network import CausalConvolution


class Scores(NamedTuple):
    embeddings: Tensor  # Z: [videos, snippets, width]
    class_logits: Tensor  # of S: [videos, snippets, classes]
    actionness_logits: Tensor  # of A: [videos, snippets, 1]

    @property
    def probabilities(self) -> Tensor:
        """P = A S"""
        return self.actionness_logits.sigmoid() * self.class_logits.sigmoid()


class TeacherNetwork(nn.Module):
    def __init__(
        self, shape: TeacherShape, feature_width: int, classes: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.shape = shape
        # A convolution of kernel size 3, as one product: its three taps side by side.
        self.embedder = nn.Linear(feature_width, 3 * shape.width)
        self.context = nn.Sequential(*(CausalConvolution(shape.width, d) for d in shape.dilations))
        self.dropout = nn.Dropout(dropout)
        self.class_head = nn.Linear(shape.width // 2, classes)
        self.actionness_head = nn.Linear(shape.width // 2, 1)

    def forward(self, features: Tensor) -> Scores:
        """`features` is [videos, reach + snippets + reach, feature width], standardised."""
        before, here, after = self.embedder(features).float().chunk(3, dim=-1)
        embedded = before[:, :-2] + here[:, 1:-1] + after[:, 2:]
        embeddings = functional.relu(self.context(embedded))
        for_class, for_actionness = self.dropout(embeddings).chunk(2, dim=-1)
        logits = self.class_head(for_class), self.actionness_head(for_actionness)
        return Scores(embeddings, *(each.float() for each in logits))

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator


class NetworkShape(BaseModel):
    """Everything needed to rebuild an OAT network. Lengths are in snippets."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window: int = Field(default=64, ge=2, le=1024)
    anchors: tuple[PositiveInt, ...] = Field(
        default=(4, 8, 16, 32, 48, 64), min_length=1, max_length=32
    )
    width: int = Field(default=64, ge=2, le=4096, multiple_of=2)
    feed_forward: int = Field(default=128, ge=1, le=16384)
    # The paper projects a feature's two halves, appearance and flow, apart.
    projections: Literal[1, 2] = 1
    # Causal convolutions between the queue and the transformer, by dilation.
    dilations: tuple[PositiveInt, ...] = Field(default=(1, 2, 4, 8), max_length=8)
    # Each step scores this many of the newest snippets, the older ones with hindsight.
    hindsight: int = Field(default=4, ge=0)
    encoder_layers: int = Field(default=0, ge=0, le=24)
    encoder_heads: PositiveInt = 4
    decoder_layers: int = Field(default=2, ge=1, le=24)
    decoder_heads: PositiveInt = 4
    norm_first: bool = True
    # Sigmoid lets two classes share an anchor. Softmax has a last logit for background.
    class_activation: Literal["sigmoid", "softmax"] = "sigmoid"
    # How far the network's "now" lies before the time at which its newest snippet is complete.
    lag: int = Field(default=0, ge=0, le=1)

    @property
    def queue_length(self) -> int:
        """The window, and the older snippets that its convolutions reach."""
        return self.window + 2 * sum(self.dilations)

    @property
    def closing_steps(self) -> int:
        """Blank snippets to feed at a stream's end, so that the last real ones get hindsight."""
        return self.hindsight // 2

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % self.encoder_heads or self.width % self.decoder_heads:
            raise ValueError(f"a width of {self.width} cannot be divided among the heads")
        if self.hindsight > self.window:
            raise ValueError(f"a hindsight of {self.hindsight} is longer than the window")
        return self

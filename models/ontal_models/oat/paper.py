"""OAT as its paper has it, for training at that size and for importing its checkpoints."""

from ontal_models.oat.decoding import Decoding
from ontal_models.oat.shape import NetworkShape

PAPER_THRESHOLD = 0.1
PAPER_SHAPE = NetworkShape(
    window=64,
    anchors=(4, 8, 16, 32, 48, 64),
    width=1024,
    feed_forward=2048,
    projections=2,
    dilations=(),
    hindsight=0,
    encoder_layers=3,
    encoder_heads=8,
    decoder_layers=5,
    decoder_heads=4,
    norm_first=False,
    class_activation="softmax",
)
PAPER_DECODING = Decoding(
    refine_boundaries=False, margin=0, proposal_floor=PAPER_THRESHOLD, history=64, gate_width=128
)

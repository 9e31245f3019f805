"""A small model that needs no training, and emits events whenever its features vary."""

import torch

from ontal_models.oat.decoding import Decoding, ModeSettings
from ontal_models.oat.shape import NetworkShape
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import Model


def tiny_model(recipe, seed=0, classes=("a", "b"), name="tiny"):
    """Its weights are random, but for a few that make it answer changes in the features."""
    shape = NetworkShape(
        window=8, anchors=(2, 4), width=16, feed_forward=16, dilations=(1,), decoder_layers=1
    )
    open_gate = ModeSettings(gate_threshold=0.0)
    decoding = Decoding(completion=open_gate, early=open_gate)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = Model(
            Manifest(name=name, classes=classes, recipe=recipe, network=shape, decoding=decoding)
        )
    [network] = model.head.members
    # The first half of the channels becomes the change since the last snippet, much magnified.
    half, block = torch.eye(8, 16), network.convolutions[0]
    change = torch.cat([0 * half, -half, half], dim=1)
    block.taps.weight.copy_(torch.cat([change, -change]) * 1000)
    block.taps.bias.zero_()
    block.mix.weight.copy_(torch.cat([torch.eye(8), -torch.eye(8)], dim=1).repeat(2, 1))
    network.snippet_head.weight.copy_(
        network.snippet_head.weight[: len(classes)].repeat(shape.hindsight, 1)
    )
    network.regressor[2].weight.mul_(0.2)
    network.regressor[2].bias.copy_(torch.tensor([-0.3, 0.0]))
    # A proposal scores by the mean of the snippet scores inside it.
    scorer = model.head.scorer
    scorer.correction[2].weight.zero_()
    scorer.correction[2].bias.zero_()
    scorer.direct.weight.copy_(2 * torch.eye(scorer.direct.in_features)[1])
    scorer.direct.bias.fill_(1.0)
    return model

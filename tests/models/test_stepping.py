"""The detector's head, with its stacked members and cached work, against the stock layers."""

import pytest
import torch

from ontal_models.devices import choose_device
from ontal_models.oat.paper import PAPER_SHAPE
from ontal_models.oat.replay import gated_rows, observe_recording
from ontal_models.oat.shape import NetworkShape
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import Model

SMALL = {"window": 8, "anchors": (2, 4, 8), "width": 16, "feed_forward": 24}
SHAPES = {
    "default": NetworkShape(**SMALL, dilations=(1, 2)),
    "with an encoder": NetworkShape(**SMALL, dilations=(3,), encoder_layers=2, decoder_heads=2),
    "the paper's": PAPER_SHAPE.model_copy(update=SMALL),
}


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_stepping_gives_what_a_whole_recording_does(shape, members):
    torch.manual_seed(0)
    recipe = FeatureRecipe(width=6)
    model = Model(
        Manifest(name="m", classes=("a", "b"), recipe=recipe, network=shape, members=members)
    )
    for parameter in model.parameters():  # fresh biases and gains would hide a mix-up
        parameter += 0.2 * torch.randn_like(parameter)
    head, streams = model.head_on(choose_device("cpu", "fp32")), torch.randn(2, 20, 6)

    blanks = torch.zeros(2, shape.queue_length, 6)
    queues, carries = head.project(blanks, torch.stack([head.empty_carry] * 2))
    histories, steps = torch.zeros(2, 2, model.manifest.decoding.history), []
    for features in model.standardise(streams).split(1, dim=1):
        entries, carries = head.project(features, carries)
        queues = torch.cat([queues, entries], dim=1)[:, -shape.window :]
        rows, scores, histories = head(queues, histories)
        steps.append((rows, scores))

    rows, scores = (torch.stack(part, dim=1) for part in zip(*steps, strict=True))
    for stream, features in enumerate(streams):
        proposals, expected = observe_recording(model.head, model.standardise, features.numpy())
        torch.testing.assert_close(scores[stream], expected[:20], atol=1e-4, rtol=0)
        expected = torch.from_numpy(gated_rows(model.head, proposals))
        torch.testing.assert_close(rows[stream], expected[:20], atol=1e-3, rtol=0)

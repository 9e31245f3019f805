import numpy as np
import pytest
import torch

from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import choose_device
from ontal_models.video.snippets import Snippet
from tests.drawn_videos import draw_frame
from tests.tiny_backbones import tiny_xclip


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return resolve_recipe(str(tiny_xclip(tmp_path_factory.mktemp("backbone"))))


def features(recipe, pictures, skip_still, batch=1):
    """Through a noisy sensor."""
    noise = np.random.default_rng(0).integers(-3, 4, np.shape(pictures))
    noisy = (pictures + noise).astype(np.uint8)
    snippets = [Snippet(0, 0, tuple(pair), 0) for pair in noisy.reshape(-1, 2, 32, 32, 3)]
    backbone, history = Backbone(recipe, choose_device("cpu", "fp32"), skip_still), ClipHistory()
    batches = [snippets[first : first + batch] for first in range(0, len(snippets), batch)]
    return torch.cat([backbone.embed([history] * len(each), each) for each in batches])


def repeats(rows):
    return (rows.diff(dim=0) == 0).all(dim=1).tolist()


@pytest.mark.parametrize("batch", [1, 3])
def test_a_feature_is_reused_only_while_its_whole_clip_is_still(recipe, batch):
    pictures = np.array([draw_frame(0, 32, 32)] * 32)
    pictures[15:, 8:12, 8:12, :2] = 240, 10  # one small thing changes colour
    skipping, every = (features(recipe, pictures, skip, batch) for skip in (True, False))
    assert not any(repeats(every))
    assert repeats(skipping) == [False] * 3 + [True] * 3 + [False] * 5 + [True] * 4
    assert ((skipping - every).norm(dim=1) / every.norm(dim=1)).max() < 0.03


def test_a_slow_change_is_not_missed(recipe):
    dawn = np.full((60, 32, 32, 3), 40) + np.arange(60)[:, None, None, None] // 2
    reused = repeats(features(recipe, dawn, skip_still=True))
    assert any(reused)
    assert not all(reused[-8:])

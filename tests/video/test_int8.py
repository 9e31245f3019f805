import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.int8 import ByteNorm, Int8Dense
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.backbones.rotation import rotate
from ontal_models.devices import choose_device
from tests.tiny_backbones import tiny_xclip
from tests.video.streaming import run_file

needs_vnni = pytest.mark.skipif(not torch.cpu._is_vnni_supported(), reason="needs AVX-512 VNNI")


def relative_error(values, exact):
    return ((values - exact).norm(dim=-1) / exact.norm(dim=-1)).max()


@given(st.integers(2, 70))
def test_the_rotation_keeps_lengths_and_means_and_can_be_undone(width):
    axes = torch.eye(width)
    turned = rotate(axes)
    torch.testing.assert_close(turned @ turned.T, axes)
    torch.testing.assert_close(turned.sum(-1), torch.ones(width))
    torch.testing.assert_close(rotate(turned, back=True), axes)


@needs_vnni
def test_a_huge_channel_survives_eight_bits_only_once_rotated():
    torch.manual_seed(0)
    tokens, weight, bias = torch.randn(20, 768), torch.randn(32, 768), torch.randn(32)
    tokens[:, 5] = 30
    exact, norm = torch.layer_norm(tokens, [768]) @ weight.T + bias, ByteNorm(768, 1e-5)
    assert relative_error(Int8Dense(rotate(weight), bias)(norm(rotate(tokens))), exact) < 0.03
    assert relative_error(Int8Dense(weight, bias)(norm(tokens)), exact) > 0.3


@needs_vnni
def test_each_row_of_floats_has_a_scale_of_its_own():
    torch.manual_seed(0)
    rows = torch.randn(6, 64) * torch.tensor([0, 1e-3, 1, 1, 1e3, 1e6])[:, None]
    rows[2] = 7
    weight, bias = torch.randn(32, 64), torch.randn(32) / 1e3
    weight[3] = 0
    assert relative_error(Int8Dense(weight, bias)(rows), rows @ weight.T + bias) < 0.02


@needs_vnni
def test_xclip_stays_close_to_fp32_whatever_shares_its_batch(tmp_path, clip):
    recipe = resolve_recipe(str(tiny_xclip(tmp_path)))
    snippets = run_file(clip, recipe=recipe)[:6]
    exact, fast = (Backbone(recipe, choose_device("cpu", each)) for each in ("fp32", "int8"))
    features, history = fast.embed([ClipHistory()] * 6, snippets), ClipHistory()
    expected = exact.embed([ClipHistory()] * 6, snippets)
    assert 0 < relative_error(features[:, :-20], expected[:, :-20]) < 0.04
    alone = torch.cat([fast.embed([history], [snippet]) for snippet in snippets])
    assert relative_error(alone[:, :-20], features[:, :-20]) < 0.005

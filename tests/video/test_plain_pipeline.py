import torch

from benchmarks.plain_pipeline import PlainPipeline, clips
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import choose_device
from tests.tiny_backbones import tiny_xclip
from tests.tiny_models import tiny_model


def test_the_benchmark_baseline_computes_the_same_features(tmp_path, clip):
    recipe = resolve_recipe(str(tiny_xclip(tmp_path / "backbone")))
    plain = PlainPipeline(tiny_model(recipe), "cpu")
    theirs = torch.cat([plain.feature(frames) for frames in clips(clip, recipe)])
    extractor = FeatureExtractor(recipe, choose_device("cpu", "fp32"), tmp_path / "cache")
    ours = torch.tensor(extractor.extract(clip).features)
    # They resize and convert colour differently, so the match is not exact.
    assert ((theirs - ours).norm(dim=1) / ours.norm(dim=1)).max() < 0.05
    assert plain.detect(clip) == len(ours)

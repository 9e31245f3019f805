import io
import shutil
import time
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.backbones import feature_cache
from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.backbones.feature_files import load_features
from ontal_models.backbones.reading import FeatureReader
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.snippets import Gap
from tests.drawn_videos import write_video
from tests.tiny_backbones import tiny_xclip
from tests.video.streaming import read_packets, run_file

FP32 = choose_device("cpu", "fp32")


@pytest.fixture
def recipe(tmp_path):
    return resolve_recipe(str(tiny_xclip(tmp_path / "backbone")))


@pytest.fixture
def extractor(tmp_path, recipe):
    return FeatureExtractor(recipe, FP32, tmp_path / "cache")


def test_the_missing_end_of_a_file_is_a_gap(extractor, tmp_path):
    path = write_video(tmp_path / "a.mkv", seconds=6)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    extracted = extractor.extract(path)
    assert extracted.gaps[-1] == Gap(len(extracted.features) * 0.25, 6, "the file is cut short")


def test_extraction_gives_what_a_stream_does(extractor, recipe, clip):
    progress = []
    extracted = extractor.extract(clip, lambda *seconds: progress.append(seconds))
    backbone, history = Backbone(recipe, FP32), ClipHistory()
    streamed = torch.cat([backbone.embed([history], [s]) for s in run_file(clip, recipe=recipe)])
    np.testing.assert_allclose(extracted.features, streamed, atol=1e-4)
    assert extracted.duration_seconds == 6
    assert progress == sorted(progress)
    assert progress[-1] == pytest.approx((6, 6), abs=0.05)


def test_the_cache_goes_by_content_and_needs_no_backbone(tmp_path, extractor, recipe, clip):
    first = extractor.extract(clip)
    shutil.rmtree(recipe.backbone)
    renamed = shutil.copy(clip, tmp_path / "renamed.mp4")
    again = FeatureExtractor(recipe, FP32, tmp_path / "cache").extract(renamed)
    assert np.array_equal(again.features, first.features)
    assert len(extractor.extract(write_video(renamed, seconds=1)).features) == 4


def test_every_setting_has_its_own_entry(tmp_path, extractor, recipe, clip):
    cache, usual = tmp_path / "cache", extractor.extract(clip).features
    for other in [
        FeatureExtractor(recipe, FP32, cache, Crop(0, 0, 0.5, 1)),
        FeatureExtractor(recipe, choose_device("cpu", "bf16"), cache),
        FeatureExtractor(resolve_recipe(recipe.backbone, 0.5), FP32, cache),
    ]:
        assert not np.array_equal(other.extract(clip).features, usual)
    retrained = resolve_recipe(str(tiny_xclip(tmp_path / "backbone", seed=1)))
    features = FeatureExtractor(retrained, FP32, cache).extract(clip).features
    assert not np.array_equal(features, usual)


@pytest.mark.parametrize("suffix", [".f32", ".json"])
def test_a_damaged_entry_is_made_again(tmp_path, extractor, clip, suffix):
    expected = np.array(extractor.extract(clip).features)
    (entry,) = (tmp_path / "cache").glob(f"*{suffix}")
    entry.write_bytes(entry.read_bytes()[:20])
    assert np.array_equal(extractor.extract(clip).features, expected)


def test_an_interrupted_extraction_leaves_nothing(tmp_path, extractor, clip):
    def interrupt(seconds, _):
        if seconds > 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        extractor.extract(clip, interrupt)
    assert not list((tmp_path / "cache").iterdir())


def test_a_cache_that_cannot_be_written_is_named(tmp_path, extractor, clip):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match=r"Cannot keep features in .*cache"):
        extractor.extract(clip)


def test_the_cache_drops_what_was_needed_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "DISK_SHARE", 2500 / shutil.disk_usage(tmp_path).total)

    def add(key, day, needed_days=0):
        def write_rows(file):
            return feature_cache.Facts(file.write(bytes(1000)) // 4, 1.0, [])

        monkeypatch.setattr(time, "time", lambda: today + day * 86_400)
        cache = feature_cache.FeatureCache(tmp_path, 1, needed_days * 86_400)
        assert cache.find(key) or cache.add(key, write_rows)
        return sorted(path.stem for path in tmp_path.glob("*.json"))

    today = time.time()
    (tmp_path / "tmp-killed").mkdir()
    for day, key in enumerate("abca"):
        add(key, day)
    assert add("d", 4, needed_days=7) == ["a", "c", "d"]
    for key in "efg":
        add(key, 5, needed_days=7)
    assert add("h", 6) == ["d", "e", "f", "g", "h"]  # over the limit, since training needs them
    assert (tmp_path / "tmp-killed").exists()
    assert add("i", 30) == ["f", "g", "i"]
    assert len(list(tmp_path.iterdir())) == 6


def test_files_read_together_are_as_if_read_alone(tmp_path, extractor, recipe, clip):
    paths = [
        clip,
        tmp_path / "absent.mp4",
        *(write_video(tmp_path / f"{n}.mp4", n) for n in (1, 2)),
    ]
    reader, progress = FeatureReader(recipe, FP32, tmp_path / "together"), []
    readings = list(reader.read_ahead(paths, progress.append))
    assert "absent.mp4" in str(readings.pop(1).exception())
    for path, reading in zip([clip, *paths[2:]], readings, strict=True):
        assert np.array_equal(reading.result().features, extractor.extract(path).features)
    assert progress == sorted(progress) and progress[-1] == 1


def test_rows_keep_their_times_across_damage(tmp_path, extractor, clip):
    lost = read_packets(clip)[1][26].data
    damaged = tmp_path / "damaged.mp4"
    damaged.write_bytes(clip.read_bytes().replace(lost, b"\xff" * len(lost)))
    extracted = extractor.extract(damaged)
    assert extracted.gaps == (Gap(1.0, 1.5, "damaged video"),)
    np.testing.assert_allclose(
        extracted.features[9:], extractor.extract(clip).features[9:], atol=1e-4
    )


def test_an_error_names_its_file(tmp_path, extractor):
    wide = write_video(tmp_path / "wide.mp4", 1 / 8, width=8208, height=16)
    (tmp_path / "empty.mp4").touch()
    for path in [wide, tmp_path / "empty.mp4", tmp_path / "absent.mp4"]:
        with pytest.raises(InputError, match=path.name):
            extractor.extract(path)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "has shape"),
        (np.zeros((0, 5)), "has shape"),
        (np.zeros((2, 5), int), "holds int64"),
        (np.array([[0.0], [np.nan]], np.float16), "NaN or infinity in row 1"),
        (np.array([[1e300]]), "NaN or infinity in row 0"),
        (np.array([[{}]]), "not a complete"),
    ],
)
def test_bad_features_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        load_features(tmp_path / "a.npy")


@pytest.mark.filterwarnings("ignore")  # numpy and Python remark on odd headers
@given(st.integers(0, 170), st.binary(max_size=3), st.integers(0, 200))
def test_damaged_feature_files_load_or_are_refused(tmp_path_factory, at, replacement, length):
    buffer, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "fuzzed.npy"
    np.save(buffer, np.ones((4, 3), np.float32))
    data = buffer.getvalue()
    path.write_bytes((data[:at] + replacement + data[at + len(replacement) :])[: 200 - length])
    with suppress(InputError):
        assert np.isfinite(load_features(path)).all()

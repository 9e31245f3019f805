"""Ordinary files from public test suites, pushed through the client."""

import numpy as np
import pytest

from ontal.cli.detecting.sources import Source
from ontal_client import container, features, video
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.devices import choose_device
from tests.drawn_videos import write_video
from tests.service.expectations import (
    SCORE_TOLERANCE,
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
    snippets,
)


@pytest.fixture
def samples(shared_data):
    folder = shared_data / "video-formats"
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix != ".csv")


def push(client, inputs):
    return list(client.push(everything(), inputs, snippets=True))


def scores(messages):
    return np.array([[snippet.scores["a"], snippet.scores["b"]] for snippet in snippets(messages)])


def test_each_file_scores_as_it_does_from_disk(client, samples, recipe, tmp_path):
    extractor = FeatureExtractor(recipe, choose_device("cpu", "fp32"), tmp_path)
    videos = [path for path in samples if path.name != "audio_only.mp4"]
    assert len(videos) >= 20
    for path in videos:
        # The client has a demuxer of its own, which must not drift from the one that trains.
        assert list(video(path)) == list(Source("", path).open(real_speed=False, audio=True)[0]), (
            path.name
        )
        extracted, messages = extractor.extract(path), push(client, video(path))
        assert [(gap.start_seconds, gap.end_seconds) for gap in gaps(messages)] == [
            (gap.start_seconds, gap.end_seconds) for gap in extracted.gaps
        ]
        assert covered_seconds(messages) == len(extracted.features) * recipe.stride_seconds
        found = scores(messages)
        expected = scores(push(client, features(extracted.features)))
        if extracted.gaps:  # from there on, only the stream knows that a snippet is missing
            whole = round(extracted.gaps[0].start_seconds / recipe.stride_seconds)
            found, expected = found[:whole], expected[:whole]
        np.testing.assert_allclose(found, expected, atol=SCORE_TOLERANCE, err_msg=path.name)


def test_the_client_times_avi_with_b_frames_as_training_does(tmp_path):
    path = write_video(tmp_path / "clip.avi", b_frames=2)
    assert list(video(path)) == list(Source("", path).open(real_speed=False, audio=True)[0])


def test_streamable_files_can_be_pushed_as_bytes(client, shared_data):
    for name in ("h264_aac.flv", "h264_fragmented.mp4", "hevc.ts", "vp9.webm", "av1.mkv"):
        path = shared_data / "video-formats" / name
        found, expected = push(client, container([path.read_bytes()])), push(client, video(path))
        np.testing.assert_allclose(scores(found), scores(expected), atol=SCORE_TOLERANCE)


def test_audio_is_refused_with_the_cause(client, shared_data):
    path = shared_data / "video-formats" / "audio_only.mp4"
    with pytest.raises(ValueError, match="only audio"):
        list(client.push(everything(), video(path)))
    with refused("INVALID_ARGUMENT", "only audio"):
        list(client.push(everything(), container([path.read_bytes()])))


def test_the_missing_end_of_a_file_is_a_gap(client, ontal, tmp_path):
    path = write_video(tmp_path / "a.mkv", seconds=6)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(UserWarning, match="cut short"):
        messages = list(client.push(everything(), video(path), snippets=True))
    [gap] = gaps(messages)
    assert (gap.reason, covered_seconds(messages)) == ("the file is cut short", 6)
    assert 2 < gap.start_seconds < 4
    assert_well_formed(messages)
    assert gap.reason in ontal("detect", path, "--model", "tiny", "--json").stdout

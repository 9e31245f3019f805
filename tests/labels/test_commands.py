import csv
import io

import numpy as np
import pytest
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal_models.labels.reading import read_labels
from tests.drawn_videos import write_video
from tests.tiny_backbones import tiny_xclip


def labels(*arguments):
    return CliRunner().invoke(app, ["labels", *map(str, arguments)])


def rows(result):
    assert result.exit_code == 0, result.output
    return list(csv.reader(io.StringIO(result.stdout)))[1:]


def test_converting_loses_nothing(shared_data, tmp_path):
    original, converted = shared_data / "falls" / "segments.json", tmp_path / "converted.csv"
    converted.write_bytes(labels("convert", original).stdout_bytes)
    assert read_labels(converted) == read_labels(original)


def test_convert_names_labels_past_the_end_and_keeps_them(tmp_path):
    (tmp_path / "a.csv").write_text("video,start,end,label,video_duration\na,1,90,fall,9\n")
    result = labels("convert", tmp_path / "a.csv")
    assert rows(result) == [["a", "1.0", "90.0", "fall", "9.0"]]
    assert "a.csv row 2 (at 90 s of 9 s)" in result.stderr


@pytest.mark.parametrize("name", ["a.mp4", "a.h264"])
def test_sampled_frames_once_filled_in_are_labels(tmp_path, name):
    write_video(tmp_path / name, seconds=3)
    result = labels("sample", tmp_path)
    assert rows(result) == [["a", "0.5", ""], ["a", "1.5", ""], ["a", "2.5", ""]]
    (tmp_path / "points.csv").write_text(result.stdout.replace(",\n", ",walk\n"))
    assert read_labels(tmp_path / "points.csv").classes == ["walk"]


def test_random_sampling_follows_its_seed(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((40, 3)))
    options = ["--sampler", "random", "--feature-stride", 0.5, "--seed"]
    first, again, other = (rows(labels("sample", tmp_path, *options, seed)) for seed in (1, 1, 2))
    assert first == again != other and len(first) == 20


def test_clustering_videos_takes_a_frame_from_each_scene(tmp_path):
    def draw(seconds, width=96, height=64):
        return np.full((height, width, 3), 20 if seconds < 7 else 235, np.uint8)

    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos" / "a.mp4", seconds=10, draw=draw)
    options = ["--sampler", "clustering", "--interval", 5, "--backbone", tiny_xclip(tmp_path / "x")]
    dark, bright = rows(labels("sample", tmp_path / "videos", *options))
    assert float(dark[1]) < 7 < float(bright[1])


def test_simulating_with_durations_from_the_recordings(tmp_path):
    segments = tmp_path / "segments.csv"
    segments.write_text("a,3,4,fall\n")
    np.save(tmp_path / "a.npy", np.array([[0.0], [0.0], [0.0], [9.0]]))
    assert "--recordings" in labels("simulate", segments).stderr
    options = ["--recordings", tmp_path, "--interval", 2]
    assert "--feature-stride" in labels("simulate", segments, *options).stderr
    options += ["--feature-stride", 1]
    assert rows(labels("simulate", segments, *options)) == [
        ["a", "1.0", "background"],
        ["a", "3.0", "fall"],
    ]
    clustered = rows(labels("simulate", segments, *options, "--sampler", "clustering"))
    assert clustered[1] == ["a", "3.5", "fall"]

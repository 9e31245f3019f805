import json

import numpy as np
import pytest
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.store import Registry
from tests.tiny_models import tiny_model

TRUTH = "video,start,end,label,subset\na.mp4,0,10,fall,test\nb,0,10,fall,train\n"


def found(label="fall", segment=(0, 6), score=0.5):
    return {"label": label, "segment": segment, "score": score}


@pytest.fixture
def run(tmp_path):
    def run(results, *options, truth=TRUTH):
        (tmp_path / "truth.csv").write_text(truth)
        (tmp_path / "found.json").write_text(json.dumps({"results": results}))
        files = ["--truth", tmp_path / "truth.csv", "--predictions", tmp_path / "found.json"]
        return CliRunner().invoke(app, ["eval", *map(str, [*files, *options])])

    return run


def test_figures_as_json_and_as_text(run, caplog):
    results = {"a": [found(), found(segment=(20, 22), score=0.1)], "b": []}
    figures = json.loads(run(results, "--subset", "test", "--json", "--threshold", 0.2).stdout)
    assert figures["map_by_tiou"] == {"0.3": 100, "0.4": 100, "0.5": 100, "0.6": 100, "0.7": 0}
    assert (figures["average_map"], figures["precision"], figures["false_alarms"]) == (80, 100, 0)
    text = run(results).stdout
    assert "Average mAP: 40.00" in text and "False alarms: 1, lasting 2.0 s" in text
    assert not caplog.text


@pytest.mark.parametrize("tious", ["0.5 0.9", "0.9,0.5", "0.5 --tiou 0.9"])
def test_ways_to_give_overlaps(run, tious):
    result = run({"a": [found()], "b": []}, "--tiou", *tious.split(), "--json")
    assert json.loads(result.stdout)["map_by_tiou"] == {"0.5": 50, "0.9": 0}


def test_what_is_not_scored_is_named(run, caplog):
    assert run({"a": [found(), found("jump")], "stranger": [found()]}).exit_code == 0
    for words in ("lack 1 of the 2 videos", "not scored: 'stranger'", "no AP: 'jump'"):
        assert words in caplog.text


def test_points_are_not_called_map(run):
    result = run({"a": [found()]}, truth="a,1,fall\na,8,background\n")
    assert "Mean AP at the labelled points: 100.00" in result.stdout
    assert "Average mAP" not in result.stdout


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ({"z": [found()]}, "", "No video is in both files"),
        ({"a": [found("jump")]}, "", "No class is in both files"),
        ({"a": [found("Fall")]}, "", "'fall' in the truth and 'Fall' in the predictions"),
        ({"a": [found(score=float("nan"))]}, "", "['a'][0]['score']: input should be a finite"),
        ({"a": [found(segment=(2, 1))]}, "", "ends before it starts"),
        ({"a": []}, "--subset val", "no subset 'val', only test, train"),
        ({"a": []}, "--tiou 50", "above 0 and up to 1"),
        ({"a": []}, "--threshold nan", "must be a score"),
        ({"a": []}, "0.5", "belongs to no option"),
        ({"a": []}, "--model m", "--recordings"),
        ({"a": []}, "--report found.json", "should end in .html"),
        ({"a": []}, "--report no/such/folder.html", "Cannot write"),
    ],
)
def test_mistakes_get_one_sentence(run, results, options, message):
    result = run(results, *options.split())
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]


def test_report(run, tmp_path):
    run({"a": [found()], "b": []}, "--report", tmp_path / "report.html")
    assert "<strong>40.0</strong>average mAP" in (tmp_path / "report.html").read_text()


def test_report_with_a_models_attention(run, tmp_path, home):
    model = tiny_model(FeatureRecipe(width=6, stride_seconds=0.5))
    manifest = Registry(home / "models").publish(model)
    report = tmp_path / "report.html"
    options = ["--report", report, "--model", manifest.name, "--recordings", tmp_path]
    for video in "ab":
        np.save(tmp_path / f"{video}.npy", np.random.default_rng(0).normal(size=(30, 6)))
    assert run({"a": [found()], "b": []}, *options).exit_code == 0
    page, shape = report.read_text(), manifest.network
    assert page.count('style="opacity:') == len(shape.anchors) * shape.window
    assert manifest.reference in page and "opacity:nan" not in page

    np.save(tmp_path / "b.npy", np.zeros((30, 7)))
    assert "width 7, not 6" in run({"a": [found()], "b": []}, *options).stderr

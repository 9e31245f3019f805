import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal_models.calibration import Calibration
from ontal_models.errors import InputError
from ontal_models.evaluation.metrics import evaluate
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import BACKGROUND, Labels, Point, Segment, Video, VideoFacts
from ontal_models.oat.detections import StreamOptions
from ontal_models.oat.paper import PAPER_SHAPE
from ontal_models.registry.store import Registry
from ontal_models.training.examples import MAX_SNIPPETS, Recording, make_examples
from ontal_models.training.folds import choose_groups, make_folds
from ontal_models.training.preparation import FeatureChoice, prepare_job
from ontal_models.training.settings import TEACHERS, choose_settings
from tests.drawn_videos import write_video
from tests.models.conftest import CPU, make_footage, run, train
from tests.tiny_backbones import tiny_xclip


def mean_ap(model, tmp_path):
    unseen = make_footage(tmp_path / "unseen", videos=2, seed=77)
    predictions = [
        Prediction(path.stem, d.start_seconds, d.end_seconds, d.label, d.score)
        for path in unseen.folder.glob("*.npy")
        for d in run(model, np.load(path), StreamOptions(threshold=0))
        if d.kind == "completed"
    ]
    return evaluate(unseen.truth, predictions).average_map


def test_points_train_a_detector_that_works_on_unseen_recordings(trained, tmp_path):
    assert mean_ap(trained, tmp_path) > 85
    assert trained.manifest.validation.labels == "points"
    assert trained.manifest.validation.mean_ap > 80


def test_one_long_recording_with_segments_is_enough_and_skips_the_teacher(tmp_path):
    footage = make_footage(tmp_path / "long", videos=1, seconds=400)
    model = train(footage, footage.truth, replace(choose_settings(updates=120), folds=2))
    assert model.manifest.teacher is None
    assert mean_ap(model, tmp_path) > 85


def test_the_paper_s_architecture_and_a_table_10_teacher_learn(footage, tmp_path):
    """With the preset's layout, losses and decoding, but narrow enough for a test."""
    settings = choose_settings("paper", "beoid", updates=200)
    narrow = {"width": 32, "feed_forward": 32, "window": 16, "anchors": (4, 8, 12, 16)}
    student = replace(
        settings.student,
        shape=PAPER_SHAPE.model_copy(update=narrow | {"encoder_layers": 1, "decoder_layers": 1}),
        optimiser=replace(settings.student.optimiser, rate=5e-3),
        dropout=0,
        excerpts=8,
        steps=48,
    )
    teacher = replace(TEACHERS["gtea"], optimiser=student.optimiser)
    model = train(
        footage, footage.points, replace(settings, student=student, teacher=teacher, folds=2)
    )
    assert model.manifest.members == 1
    assert mean_ap(model, tmp_path) > 40


def test_a_seed_repeats_its_model(footage):
    settings = replace(choose_settings(updates=3), folds=2)
    first, again, other = (
        train(footage, footage.points, replace(settings, seed=seed)).state_dict()
        for seed in (1, 1, 2)
    )
    assert all(torch.equal(first[key], again[key]) for key in first)
    assert not all(torch.equal(first[key], other[key]) for key in first)


def examples_of(labels, snippets, stride=1):
    recordings = dict.fromkeys(labels.videos, Recording(None, snippets, snippets * stride))
    return make_examples(labels, recordings, choose_groups(labels, {}), stride)


def test_folds_keep_groups_whole_and_share_out_a_rare_class():
    records = []
    for scene in range(16):
        for camera in "ab":
            video = f"scene{scene}_{camera}"
            records.append(Segment(video, 1, 3, "rare" if scene < 4 else "common"))
    examples = examples_of(Labels.collect(records), 10)
    folds = make_folds(examples, 2, 4, np.random.default_rng(0))
    scenes = [{each.name.split("_")[0] for each in fold} for fold in folds]
    assert sum(map(len, scenes)) == 16
    assert [sum(1 in each.labels for each in fold) for fold in folds] == [2] * 4


def test_stated_groups_beat_guessed_ones():
    labels = Labels.collect([Video("a_1", VideoFacts(group="x")), Video("a_2"), Video("b_1")])
    assert choose_groups(labels, {"b_1": "x"}) == {"a_1": "x", "a_2": "a_2", "b_1": "x"}


def test_groups_may_name_files_but_not_only_other_videos(footage, tmp_path):
    def groups_from(stated):
        arguments = footage.folder, footage.points, FeatureChoice(stride_seconds=0.25), CPU
        return prepare_job("a", *arguments, tmp_path, groups=stated).groups

    assert groups_from({"cam/take0.npy": "x", "take1": "x"}) == {"take0": "x", "take1": "x"}
    with pytest.raises(InputError, match="no labelled video"):
        groups_from({"other": "x"})


def test_a_long_recording_is_cut_without_losing_a_label():
    snippets = 3 * MAX_SNIPPETS - 5
    points = [Point("long", time * 0.2, "a") for time in range(snippets + 1)]
    examples = examples_of(Labels.collect(points), snippets, stride=0.2)
    assert max(each.length for each in examples) <= MAX_SNIPPETS
    places = np.concatenate([each.first + each.point_snippets for each in examples])
    assert places.tolist() == [*range(snippets), snippets - 1]


def test_footage_far_from_every_point_is_left_out():
    times = [*range(2, 100, 4), *range(2002, 2040, 4)]
    examples = examples_of(Labels.collect([Point("long", time, "a") for time in times]), 3000)
    assert [(each.first, each.length) for each in examples] == [(0, 114), (1986, 68)]


def test_labelling_only_the_start_of_one_long_video_is_enough(tmp_path):
    footage = make_footage(tmp_path / "long", videos=1, seconds=600)
    start = Labels.collect(each for each in footage.points.points if each.seconds < 60)
    assert train(footage, start, choose_settings(updates=3)).manifest.members == 4


def test_calibration_turns_scores_into_chances():
    rng = np.random.default_rng(0)
    chances = rng.random(20_000)
    timid = Calibration(slope=0.4, offset=-1)(chances)
    fitted = Calibration.fit(timid, rng.random(len(chances)) < chances)
    np.testing.assert_allclose(fitted(timid), chances, atol=0.02)
    assert Calibration.fit([0.2, 0.9], [True, True]) == Calibration()


def ontal_train(folder, points, tmp_path, *more):
    path = tmp_path / "points.csv"
    rows = [f"{each.video_id},{each.seconds},{each.label}\n" for each in points]
    path.write_text("video_id,timestamp,action_label\n" + "".join(rows))
    arguments = ["train", str(folder), "--labels", str(path), "--name", "mine", "--updates", "3"]
    return CliRunner().invoke(app, [*arguments, *more])


def test_train_publishes_reports_and_leaves_unlabelled_videos_alone(tmp_path, home, caplog):
    videos = tmp_path / "videos"
    videos.mkdir()
    for name in "abcd":
        write_video(videos / f"{name}.mp4", seconds=3)
    (videos / "unlabelled.mp4").write_text("would fail if it were read")
    points = [Point(v, t + 0.5, "wave" if t == 1 else BACKGROUND) for v in "abcd" for t in range(3)]
    backbone = ["--backbone", str(tiny_xclip(tmp_path / "xclip")), "--crop", "0,0,0.5,1"]

    result = ontal_train(videos, points, tmp_path, *backbone)
    assert result.exit_code == 0, result.output
    assert "Published mine@1" in result.stdout
    assert "held-out" in result.stdout
    assert "wave has only 4 labels" in result.stderr
    assert "1 of 5 recordings have no label" in caplog.text
    manifest = Registry(home / "models").load("mine").manifest
    assert (manifest.classes, str(manifest.crop)) == (("wave",), "0,0,0.5,1")

    result = ontal_train(videos, points, tmp_path, *backbone, "--json")
    assert json.loads(result.stdout)["reference"] == "mine@2"
    assert "ontal models promote mine@2" in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda points: [*points, Point("absent", 1, "kick")], "no recording: 'absent'"),
        (lambda points: [*points, Point("take0", 99, "kick")], "past the end"),
        (lambda points: [p for p in points if p.label != BACKGROUND], "No point is labelled"),
        (lambda points: [p for p in points if p.label == BACKGROUND], "at least 4 labels"),
    ],
)
def test_unusable_labels_get_one_sentence(footage, tmp_path, home, change, message):
    points = change(footage.points.points)
    result = ontal_train(footage.folder, points, tmp_path, "--feature-stride", "0.25")
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert not Registry(home / "models").names()


@pytest.mark.parametrize(
    ("spoil", "stride", "message"),
    [
        (lambda features: features, [], "give --feature-stride"),
        (lambda features: features[:, :5], ["--feature-stride", "0.25"], "width 5, not 12"),
        (lambda features: features * np.nan, ["--feature-stride", "0.25"], "NaN"),
    ],
)
def test_unusable_features_get_one_sentence(tmp_path, spoil, stride, message):
    footage = make_footage(tmp_path / "features", videos=2)
    np.save(footage.folder / "take1.npy", spoil(np.load(footage.folder / "take1.npy")))
    result = ontal_train(footage.folder, footage.points.points, tmp_path, *stride)
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]

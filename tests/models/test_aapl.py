import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.aapl.instances import generate_instances
from ontal_models.aapl.losses import Prototypes, point_loss, video_loss
from ontal_models.aapl.network import Scores
from ontal_models.aapl.pseudo_labels import spread_labels
from ontal_models.oat import replay
from ontal_models.oat.detections import StreamOptions
from ontal_models.offline import detect_offline, steps_of
from ontal_models.training.examples import NO_ACTION, Example
from ontal_models.training.pseudo_segments import with_pseudo_segments
from tests.models.conftest import features_showing


def scores_of(class_scores, actionness):
    """One video, from rows of S and values of A."""
    class_logits = torch.tensor([class_scores]).double().logit()
    return Scores(
        torch.empty(0), class_logits, torch.tensor([actionness]).double().logit()[..., None]
    )


def focal(right):
    return -((1 - right) ** 2) * math.log(right)


def test_the_point_loss_averages_foreground_and_background_apart():
    scores = scores_of([[0.8, 0.3], [0.1, 0.2], [0.4, 0.5], [0.9, 0.9]], [0.7, 0.2, 0.6, 0.9])
    labels = torch.tensor([[[1, 0], [0, 0], [0, 0], [0, 0]]]).double()
    labelled = torch.tensor([[True, True, True, False]])
    foreground = focal(0.7) + focal(0.8) + focal(0.7)
    background = sum(map(focal, (0.8, 0.9, 0.8, 0.4, 0.6, 0.5))) / 2
    assert point_loss(scores, labels, labelled) == pytest.approx(foreground + background)


def test_the_video_loss_never_takes_a_class_without_points_for_absent():
    # The last snippet is padding. With 4 real ones, the top is 2 and the bottom 1.
    scores = scores_of([[0.9, 0.8], [0.9, 0.8], [0.2, 0.1], [0.3, 0.5], [0.99, 0.01]], [1.0] * 5)
    labels = torch.zeros(1, 5, 2).index_put_((torch.tensor(0),) * 3, torch.tensor(1.0))
    present = torch.tensor([[True] * 4 + [False]])
    ours = -math.log(0.9) - math.log(1 - 0.2) - math.log(1 - 0.1)
    assert video_loss(scores, labels, present, (2, 8)) == pytest.approx(ours)
    plain = -math.log(0.9) - math.log(1 - 0.8)
    assert video_loss(scores, labels, present, (2, 8), plain=True) == pytest.approx(plain)


def test_the_contrastive_loss_counts_background_and_leaves_absent_prototypes():
    prototypes = Prototypes(torch.tensor([[2.0, 0], [0, 3]]))
    embeddings = torch.tensor([[5.0, 0], [0, 1]], requires_grad=True)
    loss = prototypes.loss(embeddings, torch.tensor([[1.0, 0], [0, 0]]), temperature=0.5)
    assert loss.item() == pytest.approx(-math.log(math.e**2 / (math.e**2 + 1)))
    assert prototypes.vectors.flatten().tolist() == pytest.approx([2.003, 0, 0, 3])
    assert not prototypes.vectors.requires_grad


def test_pseudo_labels_spread_only_over_runs_that_agree_with_their_labels():
    #          anchored       contradicted        no label  background
    likely = [0.9, 0.9, 0.5, 0.9, 0.9, 0.9, 0.5, 0.9, 0.5, 0.01, 0.01]
    labels, labelled = torch.zeros(1, 11, 1), torch.zeros(1, 11, dtype=torch.bool)
    labels[0, [0, 3]] = 1
    labelled[0, [0, 3, 5, 10]] = True
    scores = scores_of([[1.0]] * 11, likely)
    spread, known = spread_labels(scores, labels, labelled, torch.ones_like(labelled), 0.8, 0.1)
    assert spread.flatten().nonzero().flatten().tolist() == [0, 1, 3]
    assert known.flatten().nonzero().flatten().tolist() == [0, 1, 3, 5, 9, 10]


def test_instances_are_scored_by_contrast_and_unlikely_classes_are_left_out():
    probabilities = np.full((40, 2), 0.01)
    probabilities[10:20, 0], probabilities[30:32, 1] = 0.95, 0.6
    best, *rest = sorted(generate_instances(probabilities, 0.5, 0.25), key=lambda each: -each.score)
    assert (best.label, best.start, best.end) == pytest.approx((0, 10, 20), abs=0.4)
    assert best.score > 0.8
    assert all(each.label == 0 and each.score < 0.1 for each in rest)
    assert {each.label for each in generate_instances(probabilities, 0.5, 0)} == {0, 1}


def example_with(points, length):
    nothing = np.zeros((0, 3))
    return Example("video", "group", None, 0, length, np.array(points, float), nothing, nothing)


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_pseudo_segments_agree_with_every_point_whatever_the_teacher_says(seed, phase):
    rng = np.random.default_rng(seed)
    times = rng.uniform(1.1, 6, 12).cumsum()
    points = [(t, c) for t in times for c in [[NO_ACTION], [0], [1], [0, 1]][rng.integers(4)]]
    length = int(times[-1]) + 1
    example = with_pseudo_segments(example_with(points, length), rng.random((length, 2)), phase, 1)
    for time in times:
        covering = {c for start, end, c in example.segments if start <= time < end}
        assert covering == {c for t, c in points if t == time} - {NO_ACTION}


def test_between_two_points_the_teacher_places_the_boundary():
    example = example_with([(2, NO_ACTION), (10, 0), (18, NO_ACTION)], 20)
    probabilities = np.where((np.arange(20) >= 4) & (np.arange(20) < 12), 0.95, 0.05)[:, None]
    for trust, expected in ((1, [4, 12, 0]), (0, [6, 14, 0])):
        [segment] = with_pseudo_segments(example, probabilities, 0.5, trust).segments
        assert segment == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("with_teacher", [True, False])
def test_offline_detection_finds_the_actions(trained, with_teacher, monkeypatch):
    if not with_teacher:
        monkeypatch.setattr(
            trained, "manifest", trained.manifest.model_copy(update={"teacher": None})
        )
    features = features_showing([(2, 4, "kick"), (8, 10.5, "wave")], 15, seed=50)
    found = detect_offline(trained, features, 15, StreamOptions())
    assert [each.label for each in found] == ["kick", "wave"]
    times = [time for each in found for time in (each.start_seconds, each.end_seconds)]
    assert times == pytest.approx([2, 4, 8, 10.5], abs=0.4)


def test_a_recording_in_parts_gives_the_rows_of_the_whole(trained, monkeypatch):
    features = features_showing([(2, 4, "kick"), (8, 10.5, "wave")], 15, seed=50)
    proposals, _ = replay.observe_recording(trained.head, trained.standardise, features)
    monkeypatch.setattr(replay, "STEPS_AT_ONCE", 5)
    in_parts = [rows for rows, _ in steps_of(trained, features)]
    np.testing.assert_allclose(in_parts, replay.gated_rows(trained.head, proposals), atol=1e-3)

"""The preview's head in the detector, on features whose matches are known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from ontal_models.backbones.motion import PROFILE_WIDTH
from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.oat.detections import StreamOptions
from ontal_models.prompts.head import DECODING, LOGIT_SCALE, SHAPE, PromptHead
from ontal_models.prompts.model import PromptManifest, PromptModel
from ontal_models.recipe import FeatureRecipe
from ontal_models.standardisation import Standardise

WIDTH = 8 + PROFILE_WIDTH
STRIDE = 0.25
NOTHING, FIRST, SECOND = (-4, -4), (6, -4), (-4, 6)


def detector_of(actions=("first", "second")):
    """The embedding's axes are the two actions, the background, and all else."""
    manifest = PromptManifest(
        name="preview",
        classes=actions,
        recipe=FeatureRecipe(width=WIDTH),
        network=SHAPE,
        decoding=DECODING,
    )
    head = PromptHead(torch.eye(4)[:2], torch.eye(4)[2:3])
    model = PromptModel(manifest, Standardise(WIDTH, active=False), head)
    return Detector(model, choose_device("cpu"))


def scene(*parts, noise=0.3):
    """From pairs of the two actions' matches and seconds."""
    matches = np.array([match for match, seconds in parts for _ in range(round(seconds / STRIDE))])
    matches = matches + np.random.default_rng(0).normal(0, noise, matches.shape)
    features = torch.zeros(len(matches), WIDTH)
    features[:, 4:6] = torch.tensor(matches / LOGIT_SCALE)
    features[:, 7], features[:, 8:] = 1, -5
    return features


def run(detector, slot, features):
    return [found for row in features for found in detector.step([slot], row[None])[0].detections]


def detect(features, **options):
    detector = detector_of()
    slot = detector.open(StreamOptions(**options))
    return run(detector, slot, features) + detector.close(slot)


@pytest.mark.parametrize("seconds", [1, 2.5, 5, 8.5, 12, 60])
def test_an_action_of_any_length_starts_and_completes_once(seconds):
    started, completed = detect(scene((NOTHING, 12), (FIRST, seconds), (NOTHING, 12)))
    assert (started.kind, completed.kind) == ("started", "completed")
    assert started.number == completed.number
    assert started.label == completed.label == "first"
    assert started.emitted_seconds == 12 + STRIDE
    assert completed.start_seconds == pytest.approx(12, abs=max(0.25, seconds / 5))
    assert completed.end_seconds == pytest.approx(12 + seconds, abs=0.5)
    assert completed.emitted_seconds < 12 + seconds + 8


@pytest.mark.parametrize("seconds", [2, 30])
def test_actions_at_the_edges_of_a_stream(seconds):
    found = detect(scene((SECOND, seconds), (NOTHING, 12), (FIRST, seconds)))
    second, first = (each for each in found if each.kind == "completed")
    assert (second.label, second.truncated) == ("second", False)
    assert (first.label, first.truncated) == ("first", True)
    assert second.start_seconds == pytest.approx(0, abs=0.5)
    assert first.start_seconds == pytest.approx(12 + seconds, abs=0.5)


def test_a_scene_that_matches_nothing_is_silent():
    assert detect(scene((NOTHING, 30), noise=1)) == []


def test_the_best_moment_of_a_matching_scene_ranks_first():
    found = detect(scene(((7, 0), 6), ((10, 0), 1.25), ((7, 0), 6), ((5, 0), 1)), threshold=0)
    best = max((each for each in found if each.kind == "completed"), key=lambda each: each.score)
    assert best.label == "first"
    assert (best.start_seconds, best.end_seconds) == pytest.approx((6, 7.25), abs=0.3)


def test_early_does_not_wait_for_better_proposals():
    features = scene((NOTHING, 4), (FIRST, 3), (NOTHING, 6))
    [_, early], [_, patient] = detect(features, early=True), detect(features)
    assert early.kind == "completed"
    assert early.emitted_seconds < patient.emitted_seconds


@hypothesis_settings(max_examples=10)
@given(
    st.lists(st.tuples(st.sampled_from([NOTHING, FIRST, SECOND]), st.integers(1, 12)), max_size=3),
    st.floats(0, 1),
)
def test_a_checkpoint_anywhere_changes_no_event(parts, share):
    features = scene((NOTHING, 2), (FIRST, 1), *parts)
    cut = round(share * len(features))
    before, after = detector_of(), detector_of()
    slot = before.open(StreamOptions())
    found = run(before, slot, features[:cut])
    slot = after.restore(StreamOptions(), before.save(slot))
    assert found + run(after, slot, features[cut:]) + after.close(slot) == detect(features) != []


def test_a_checkpoint_is_refused_for_other_actions():
    detector = detector_of()
    state = detector.save(detector.open(StreamOptions()))
    with pytest.raises(InputError, match="another model"):
        detector_of(("one", "other")).restore(StreamOptions(), state)


def test_streams_in_one_batch_do_not_affect_each_other():
    streams = [scene((NOTHING, 3), (action, 2), (NOTHING, 3)) for action in (FIRST, SECOND)]
    detector = detector_of()
    slots = [detector.open(StreamOptions()) for _ in streams]
    steps = [detector.step(slots, batch) for batch in torch.stack(streams, dim=1)]
    for slot, features, own in zip(slots, streams, zip(*steps, strict=True), strict=True):
        found = [each for step in own for each in step.detections] + detector.close(slot)
        assert [(each.kind, each.label, each.start_seconds) for each in found] == [
            (each.kind, each.label, each.start_seconds) for each in detect(features)
        ]

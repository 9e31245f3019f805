import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.oat.attention import mean_anchor_attention
from ontal_models.oat.detections import StreamOptions
from ontal_models.oat.replay import observe_recording
from ontal_models.recipe import FeatureRecipe
from ontal_models.training.held_out import HeldOut
from ontal_models.training.validation import replay
from tests.models.conftest import CPU, STRIDE, features_showing, run
from tests.tiny_models import tiny_model

# fp32 sums in another order: seconds and scores agree to this.
TOLERANCE = 1e-3
BUSY = [(2, 4, "kick"), (3, 5.5, "wave"), (9, 11, "kick"), (14, 16, "wave"), (18, 20, "kick")]


def completed(events):
    return [each for each in events if each.kind == "completed"]


def spans(events):
    ordered = sorted(completed(events), key=lambda each: each.start_seconds)
    return [(each.start_seconds, each.end_seconds, each.label) for each in ordered]


def near(actions, seconds=0.4):
    return [
        (pytest.approx(s, abs=seconds), pytest.approx(e, abs=seconds), c) for s, e, c in actions
    ]


def assert_same(events, others):
    assert events
    assert [(e.kind, e.label, e.emitted_seconds) for e in events] == [
        (e.kind, e.label, e.emitted_seconds) for e in others
    ]
    numbers = [
        [(e.score, e.start_seconds, e.end_seconds or 0) for e in x] for x in (events, others)
    ]
    np.testing.assert_allclose(*numbers, atol=TOLERANCE)


def test_two_classes_can_be_active_at_once(trained):
    assert spans(run(trained, features_showing(BUSY, 24, seed=99))) == near(BUSY)


def test_an_action_is_announced_within_a_second_and_completed_soon_after_its_end(trained):
    started, done = run(trained, features_showing([(5, 7.5, "wave")], 12, seed=98))
    assert (started.kind, done.kind, started.number) == ("started", "completed", done.number)
    assert 5 < started.emitted_seconds <= 6
    assert done.end_seconds <= done.emitted_seconds <= 7.5 + 4 * STRIDE
    assert not done.truncated


def test_the_end_of_a_stream_flushes_the_action_under_way(trained):
    features = features_showing([(3, 9, "kick")], 5.5, seed=97)
    assert not completed(run(trained, features, flush=False))
    [done] = completed(run(trained, features))
    assert done.truncated
    assert (done.start_seconds, done.end_seconds) == pytest.approx((3, 5.5), abs=0.3)
    assert done.end_seconds <= done.emitted_seconds == 5.5


def test_an_action_longer_than_the_window_gets_its_true_start(trained):
    assert trained.manifest.network.queue_length * STRIDE < 37 / 3
    action = [(3, 40, "kick")]
    assert spans(run(trained, features_showing(action, 45, seed=96))) == near(action, 0.6)


@pytest.mark.parametrize("early", [False, True])
def test_cutting_a_stream_changes_no_earlier_event(trained, early):
    features, options = features_showing(BUSY, 24), StreamOptions(threshold=0, early=early)
    whole = run(trained, features, options)
    for cut in (17, 40, 63):
        before = [each for each in whole if each.emitted_seconds <= cut * STRIDE]
        assert before
        assert run(trained, features[:cut], options, flush=False) == before


def test_events_do_not_depend_on_the_other_streams_or_on_who_had_the_slot(trained):
    features = torch.from_numpy(features_showing(BUSY, 24))
    detector, rng = Detector(trained, CPU), np.random.default_rng(0)
    used = detector.open(StreamOptions())
    for row in features[:15]:
        detector.step([used], row[None])
    detector.close(used)
    ours, others, events = detector.open(StreamOptions()), [], []
    assert ours == used
    for row in features:
        if rng.random() < 0.2:  # enough to make the state grow twice
            others.append(detector.open(StreamOptions(early=True)))
        mates = [slot for slot in others if rng.random() < 0.7]
        batch = torch.cat([3 * torch.randn(len(mates), 12), row[None]])
        events += detector.step([*mates, ours], batch)[-1].detections
    assert_same(events + detector.close(ours), run(trained, features))


def test_training_replays_exactly_what_the_detector_does(trained):
    features = features_showing([*BUSY, (60, 66, "wave"), (69, 75, "kick")], 70)
    seen = observe_recording(trained.head, trained.standardise, features)
    held_out = HeldOut(None, len(features), np.zeros((0, 3)), *seen)
    assert_same(
        replay(trained.head, held_out, trained.manifest.classes, STRIDE),
        completed(run(trained, features, StreamOptions(threshold=0))),
    )


def test_a_handed_over_queue_gives_the_same_scores_and_no_event_twice(trained):
    features = torch.from_numpy(features_showing(BUSY, 24))
    old, new = Detector(trained, CPU), Detector(trained, CPU)
    slot = old.open(StreamOptions())
    for row in features[:50]:
        old.step([slot], row[None])
    successor = new.open(StreamOptions(), 12.5, features[:50])
    events = []
    for row in features[50:]:
        [before], [after] = old.step([slot], row[None]), new.step([successor], row[None])
        np.testing.assert_allclose(after.scores, before.scores, atol=TOLERANCE)
        events += after.detections
    assert spans(events) == near(BUSY[3:])


def test_a_stream_restored_after_every_step_goes_on_exactly(trained):
    features, options = features_showing(BUSY, 19), StreamOptions(threshold=0)
    detector, events = Detector(trained, CPU), []
    slot = detector.open(options)
    for row in torch.from_numpy(features):
        events += detector.step([slot], row[None])[0].detections
        slot = detector.restore(options, detector.save(slot))
    state = detector.save(slot)
    assert events + detector.close(slot) == run(trained, features, options)
    with pytest.raises(InputError, match="another model"):
        Detector(tiny_model(FeatureRecipe(width=12)), CPU).restore(options, state)
    with pytest.raises(InputError, match="damaged"):
        detector.restore(options, state[:-9])


def test_classes_and_thresholds_filter_events(trained):
    features = features_showing(BUSY, 24, seed=99)
    for options in (
        StreamOptions(classes=frozenset({"wave"})),
        StreamOptions(class_thresholds={"kick": 1.0}),
    ):
        assert {each.label for each in run(trained, features, options)} == {"wave"}
    with pytest.raises(InputError, match="no class 'jump', only kick, wave"):
        run(trained, features, StreamOptions(classes=frozenset({"jump"})))


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 0.9]), st.booleans(), st.integers(0, 60))
def test_every_started_action_is_closed_exactly_once(seed, threshold, early, snippets):
    features = np.random.default_rng(seed).normal(0, 0.01, (snippets, 6)).cumsum(0)
    model = tiny_model(FeatureRecipe(width=6), seed)
    open_actions, closed = {}, set()
    for event in run(model, features, StreamOptions(threshold, early=early)):
        assert event.number not in closed
        assert event.score >= threshold
        if event.kind == "started":
            assert event.number not in open_actions
            open_actions[event.number] = event.label
            continue
        closed.add(event.number)
        if event.kind == "cancelled":
            assert open_actions.pop(event.number) == event.label
        else:
            assert open_actions.pop(event.number, event.label) == event.label
            assert 0 <= event.start_seconds < event.end_seconds
            assert early or event.end_seconds <= event.emitted_seconds
    assert not open_actions


def test_state_stays_bounded():
    detector = Detector(tiny_model(FeatureRecipe(width=6)), CPU)
    slot, sizes, events = detector.open(StreamOptions()), [], 0
    torch.manual_seed(0)
    for row in 0.01 * torch.randn(1500, 6).cumsum(0):
        events += len(detector.step([slot], row[None])[0].detections)
        sizes.append(len(detector.save(slot)))
    assert events > 500
    assert max(sizes[-500:]) < 1.3 * max(sizes[:200])


def test_attention_is_a_distribution_over_the_window_for_each_anchor(trained):
    attention = mean_anchor_attention(
        trained.head, trained.standardise, [features_showing(BUSY, 24)]
    )
    shape = trained.manifest.network
    assert attention.shape == (len(shape.anchors), shape.window)
    np.testing.assert_allclose(attention.sum(1), 1, atol=1e-5)
    assert np.ptp(attention, axis=0).max() > 0.01


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_graphs_in_bf16_find_the_same_actions(trained):
    detector = Detector(trained, choose_device("cuda"))
    slot = detector.open(StreamOptions())
    rows = torch.from_numpy(features_showing(BUSY, 24, seed=99)).cuda()
    events = [each for row in rows for each in detector.step([slot], row[None])[0].detections]
    assert spans(events + detector.close(slot)) == near(BUSY)

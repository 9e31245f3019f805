import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.evaluation.metrics import average_precision, evaluate
from ontal_models.evaluation.outcomes import Counts
from ontal_models.evaluation.predictions import Prediction, read_results, write_results
from ontal_models.evaluation.scorecard import Scorecard
from ontal_models.labels.reading import read_labels
from ontal_models.labels.records import Labels, Point, Segment, Video, VideoFacts


def test_agrees_with_the_public_evaluators_on_thumos(shared_data):
    truth = read_labels(shared_data / "evaluation" / "thumos14-truth.json").subset("test")
    results = read_results(shared_data / "evaluation" / "noisy-predictions.json")
    evaluation = evaluate(truth, results.predictions)
    expected = [57.77007, 56.48888, 53.48216, 46.23143, 30.74960]
    assert list(evaluation.map_by_tiou.values()) == pytest.approx(expected, abs=1e-5)
    assert evaluation.average_map == pytest.approx(48.94443, abs=1e-5)
    assert evaluation.mean_delay_seconds == pytest.approx(-0.99646, abs=1e-5)


def test_average_precision_takes_the_envelope_and_ties_together():
    assert average_precision([4, 3, 2, 1], [1, 0, 1, 1]) == pytest.approx((1 + 0.75 + 0.75) / 3)
    assert average_precision([1, 1], [1, 0]) == average_precision([1, 1], [0, 1]) == 0.5
    assert average_precision([1], [1], positives=4) == 0.25
    assert average_precision([], []) == 0


def plain_average_precision(truth, predictions, threshold):
    unmatched, hits = sorted(truth, key=lambda span: span[0]), []
    for start, end in predictions:
        tious = [
            (min(end, e) - max(start, s)) / (max(end, e) - min(start, s)) for s, e in unmatched
        ]
        hits.append(bool(tious) and max(tious) >= threshold)
        if hits[-1]:
            del unmatched[np.argmax(tious)]
    precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return 100 * sum(precisions[n:].max() for n, hit in enumerate(hits) if hit) / len(truth)


spans = st.lists(st.integers(0, 30), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.lists(spans, min_size=1), st.lists(spans), st.sampled_from([0.1, 0.5, 1.0]))
def test_agrees_with_comparing_every_pair(true, predicted, tiou):
    truth = Labels.collect(Segment("a", *span, "x") for span in true)
    predictions = [Prediction("a", *span, "x", -rank) for rank, span in enumerate(predicted)]
    expected = plain_average_precision(true, predicted, tiou)
    assert evaluate(truth, predictions[::-1], [tiou]).average_map == pytest.approx(expected)


def test_an_ignored_span_excuses_a_false_alarm_but_not_a_hit():
    truth = Labels.collect([Segment("a", 0, 2, "x"), Segment("a", 1, 9, "Ambiguous")])
    hit = Prediction("a", 0, 2, "x", 0.1)
    assert evaluate(truth, [hit, Prediction("a", 8, 12, "x", 0.9)]).average_map == 100
    assert evaluate(truth, [hit, Prediction("a", 9, 12, "x", 0.9)]).average_map == 50


def test_counts_at_a_threshold():
    truth = Labels.collect(
        [
            Video("a", VideoFacts(duration_seconds=600)),
            Video("quiet", VideoFacts(duration_seconds=1200)),
            Segment("a", 0, 2, "x"),
            Segment("a", 5, 7, "x"),
        ]
    )
    predictions = [
        Prediction("a", 0, 2, "x", 0.9, 2.5),
        Prediction("a", 0, 1.5, "x", 0.5),
        Prediction("quiet", 0, 3, "x", 0.6),
        Prediction("a", 5, 7, "x", 0.4),
    ]
    card = Scorecard.of(truth, predictions, [0.5], threshold=0.5)
    assert card.counts == Counts(found=1, missed=1, false_alarms=2)
    expected = {
        "average_map": 75,
        "precision": 100 / 3,
        "recall": 50,
        "false_alarm_seconds": 4.5,
        "footage_seconds": 1800,
        "false_alarms_per_hour": 4,
        "mean_delay_seconds": 0.5,
    }
    assert {name: card.figures()[name] for name in expected} == pytest.approx(expected)


def test_average_precision_at_points():
    labels = ["background", "x", "x", "y", "x"]
    truth = Labels.collect(Point("a", seconds, label) for seconds, label in enumerate(labels))
    predictions = [Prediction("a", 0.5, 1.5, "x", 0.9), Prediction("a", 0, 3, "x", 0.4)]
    card = Scorecard.of(truth, predictions, [], threshold=None)
    assert card.figures()["point_ap_by_class"] == pytest.approx(
        {"x": 100 * (1 + 2 / 3) / 3, "y": 0}
    )
    assert card.counts == Counts(found=2, missed=2, false_alarms=1)
    assert "average_map" not in card.figures()


def test_results_read_back_with_the_videos_where_nothing_was_found(tmp_path):
    predictions = [
        Prediction("a", -1, 2, "x", np.float32(0.5), 2.25),
        Prediction("a", 3, 4, "猫", 1),
    ]
    write_results(tmp_path / "found.json", predictions, ["a", "quiet"])
    results = read_results(tmp_path / "found.json")
    assert (results.predictions, results.video_ids) == (predictions, ["a", "quiet"])

from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.evaluation.predictions import Prediction
from ontal_models.evaluation.report.histograms import delay_histogram, length_histogram
from ontal_models.evaluation.report.page import Attention, render_report
from ontal_models.evaluation.report.timelines import worst_timelines
from ontal_models.evaluation.scorecard import Scorecard
from ontal_models.labels.records import Labels, Point, Segment


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def card_of(records, predictions):
    return Scorecard.of(Labels.collect(records), predictions, [0.5], None)


def test_names_stay_text_and_nothing_is_loaded():
    video, label, title, model = (f'"><img src=x onerror={n}>{{{{ 7 }}}}' for n in range(4))
    card = card_of([Segment(video, 0, 2, label)], [Prediction(video, 5, 6, label, 0.5)])
    page = Page(render_report(card, title, Attention(model, np.full((2, 8), 1 / 8), [2, 16], 0.25)))
    assert all(name in page.text for name in (video, label, title, model))
    assert not page.tags & {"img", "script", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert "anchor of 4 s" in page.text


@pytest.mark.parametrize(
    ("records", "predictions", "sentence"),
    [
        ([Segment("a", 0, 2, "x")], [], "No correct prediction has an emission time"),
        ([Segment("a", 0, 2, "x")], [Prediction("a", 0, 2, "x", 1, 2)], "No action was missed"),
        (
            [Segment("a", 0, 2, "x")],
            [Prediction("a", -3, -3, "y", 1)],
            "0 found, 1 missed, 1 false",
        ),
        ([Point("a", 0, "x")], [], "They are not mAP"),
        ([Point("a", 1, "x")], [Prediction("a", 0, 2, "x", 1)], "Predicted lengths"),
    ],
)
def test_sparse_results_still_make_a_page(records, predictions, sentence):
    assert sentence in Page(render_report(card_of(records, predictions), "t")).text


def test_timelines_start_with_the_worst_video_and_show_its_worst_stretch():
    truth = [Segment("long", start, start + 5, "x") for start in (0, 5000, 5010, 5020, 9000)]
    truth += [Segment("short", 0, 5, "x"), Segment("perfect", 0, 5, "x")]
    predictions = [Prediction("long", 5010, 5015, "x", score) for score in (0.9, 0.2)]
    predictions.append(Prediction("perfect", 0, 5, "x", 1))
    long, short = worst_timelines(card_of(truth, predictions))
    assert (long.video_id, long.is_partial, short.is_partial) == ("long", True, False)
    [lane] = long.lanes
    assert [mark.kind for mark in lane.truth] == ["missed", "found", "missed"]
    assert {mark.score: mark.kind for mark in lane.predicted} == {
        0.9: "predicted",
        0.2: "false_alarm",
    }


@given(st.lists(st.floats(-2e8, 2e8), min_size=1))
def test_histograms_count_every_value(values):
    lengths = [abs(value) for value in values]
    for histogram in (delay_histogram(values), length_histogram(lengths, [])):
        assert sum(each.counts[0] for each in histogram.bins) == len(values)
        assert all(0 <= position <= 100.001 for position, _ in histogram.ticks)

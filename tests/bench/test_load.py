"""What the bench sends and how it searches, with no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.bench.feeds import feature_feed, frame_feed, video_feed
from ontal.bench.results import Percentiles, Trial
from ontal.bench.scene import draw_video
from ontal.bench.search import next_count
from ontal.ingest import requests
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.snippets import Snippet
from ontal_models.video.stream import SnippetStream
from tests.drawn_videos import write_video

RECIPE = FeatureRecipe(backbone="any", width=1, clip_frames=8, frames_per_stride=2, image_size=16)


@pytest.mark.parametrize(
    ("make_feed", "name", "options"),
    [
        (video_feed, "plain.mp4", {"fps": 30}),
        (video_feed, "reordered.mp4", {"b_frames": 1}),
        (video_feed, "offset.ts", {"fps": 25}),
        (frame_feed, "frames.mp4", {"fps": 30}),
    ],
)
def test_a_loop_has_no_gap_and_knows_which_message_completes_a_snippet(
    tmp_path, make_feed, name, options
):
    feed = make_feed(write_video(tmp_path / name, seconds=1.1, **options))
    stream, ends = SnippetStream(RECIPE, live=True), []
    if feed.format:
        stream.configure(requests.read_format(feed.format))
    for number in range(4 * len(feed.messages)):
        message = feed.message(number)
        if feed.format:
            outputs = stream.push(requests.read_packet(message.packets.packets[0]))
        else:
            outputs = stream.push(requests.read_frame(message.frame))
        for output in outputs:
            assert isinstance(output, Snippet)
            sampled, completing = feed.last_sampled(output.end_seconds)
            assert sampled <= completing == number
            ends.append(output.end_seconds)
    assert len(ends) >= 16


def test_each_feature_is_its_own_snippet():
    feed = feature_feed(4, 0.1)
    for number in (0, 1, 239, 240, 1000):
        assert feed.last_sampled((number + 1) * 0.1) == (number, number)
        assert feed.due(number) == pytest.approx((number + 1) * 0.1, abs=0.005)


def test_the_drawn_scene_has_the_asked_size_and_rate(tmp_path):
    feed = video_feed(draw_video(tmp_path / "scene.mp4", 4, 144, fps=15, megabits=0.2))
    assert (feed.format.width, feed.format.height, feed.rate, feed.lookahead) == (256, 144, 15, 0)
    bits = 8 * sum(message.ByteSize() for message in feed.messages)
    assert bits / feed.period == pytest.approx(200_000, rel=0.25)


@given(st.integers(0, 5000), st.integers(1, 3000))
def test_the_search_closes_in_on_the_capacity(capacity, count):
    trials = []
    while count:
        assert count not in [trial.streams for trial in trials]
        latency = Percentiles.of([count / (capacity + 0.5)])
        trials.append(Trial(streams=count, target_ms=1000.001, senders=1, latency_ms=latency))
        count = next_count(trials)
    found = max((trial.streams for trial in trials if trial.holds), default=0)
    assert capacity / 1.05 - 1 < found <= capacity
    assert len(trials) < 16


def test_a_trial_holds_only_with_every_decision_in_time():
    quick = {"streams": 1, "target_ms": 50, "senders": 1, "latency_ms": Percentiles.of([0.05])}
    changes = {}, {"missed": 1}, {"refusal": "Full."}, {"target_ms": 49}, {"latency_ms": None}
    verdicts = [Trial(**quick | change).verdict for change in changes]
    assert verdicts == ["holds", "gaps", "refused", "too slow", "gaps"]

"""Promotions reach running streams without a restart."""

from itertools import groupby

import pytest

from ontal.ingest import streams
from ontal_client import COMPLETED, STARTED, features, video
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.detector import Detector
from tests.service.expectations import (
    SCORE_TOLERANCE,
    actions,
    assert_same,
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
    snippets,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.models import publish_tiny
from tests.service.waiting import wait_for


@pytest.fixture(autouse=True)
def noticed(monkeypatch):
    """Call it to wait until open streams have been offered a version."""
    monkeypatch.setattr(streams, "PROMOTION_POLL_SECONDS", 0.02)
    offered, follow = [], streams.Stream.follow

    def spy(self, choice):
        follow(self, choice)
        offered.append(choice.model.manifest.reference)

    monkeypatch.setattr(streams.Stream, "follow", spy)
    return lambda reference: wait_for(lambda: offered[-1] == reference)


def models_of(messages):
    return [model for model, _ in groupby(event.model for event in actions(messages))]


def test_a_stream_moves_between_actions_and_back_again(client, registry, recipe, rows, noticed):
    publish_tiny(registry, recipe, seed=1)
    feed, requests = Feed(client, everything()), list(features(rows(600)))
    feed.send(requests[:200], until_snippets=200)
    registry.promote("tiny@2")
    noticed("tiny@2")
    feed.send(requests[200:400], until_snippets=400)
    assert client.get_stream("stream").model == "tiny@2"
    registry.rollback("tiny")
    noticed("tiny@1")
    feed.send(requests[400:])
    messages = feed.end()
    assert models_of(messages) == ["tiny@1", "tiny@2", "tiny@1"]
    assert_well_formed(messages)
    assert (covered_seconds(messages), gaps(messages)) == (150, [])
    started = {event.id: event.model for event in feed.events(STARTED)}
    for event in feed.events(COMPLETED):
        assert started.get(event.id, event.model) == event.model
        assert not (event.id in started and event.truncated and event.emitted_seconds < 150)


def test_the_wait_is_bounded_and_the_queue_is_kept(
    serve, registry, recipe, rows, noticed, monkeypatch
):
    monkeypatch.setattr(Detector, "is_idle", lambda *_: False)  # an action that never ends
    publish_tiny(registry, recipe, seed=1)
    client, requests = serve(model_switch_seconds=0).client, list(features(rows()))
    all_new = list(client.push(everything(model="tiny@2"), requests, snippets=True))
    feed = Feed(client, everything())
    feed.send(requests[:80], until_snippets=80)
    registry.promote("tiny@2")
    noticed("tiny@2")
    feed.send(requests[80:])
    assert_well_formed(feed.end())
    for found, expected in zip(feed.snippets()[80:], snippets(all_new)[80:], strict=True):
        assert dict(found.scores) == pytest.approx(dict(expected.scores), abs=SCORE_TOLERANCE)


def test_another_recipe_starts_afresh_with_no_time_lost(serve, registry, recipe, clip, noticed):
    publish_tiny(registry, resolve_recipe(recipe.backbone, stride_seconds=0.5))
    feed = Feed(serve(model_switch_seconds=0).client, everything())
    requests = list(one_by_one(video(clip)))
    feed.send(requests[:100], until_snippets=14)
    registry.promote("tiny@2")
    noticed("tiny@2")
    feed.send(requests[100:])
    messages = feed.end()
    assert (covered_seconds(messages), gaps(messages)) == (12, [])
    strides = [snippet.end_seconds - snippet.start_seconds for snippet in snippets(messages)]
    assert [stride for stride, _ in groupby(strides)] == [0.25, 0.5]
    assert_well_formed(messages)


@pytest.mark.parametrize("fault", ["half written", "other classes"])
def test_a_version_that_cannot_serve_leaves_the_old_one(
    client, registry, recipe, home, rows, fault
):
    config, requests = everything(classes=["a"]), list(features(rows()))
    expected = list(client.push(config, requests, snippets=True))
    publish_tiny(registry, recipe, seed=1, classes="ab" if fault == "half written" else "xy")
    feed = Feed(client, config)
    feed.send(requests[:60], until_snippets=60)
    if fault == "half written":
        [weights] = registry.path("tiny", 2).glob("*.safetensors")
        weights.write_bytes(weights.read_bytes()[:100])
    # By hand, since `promote` itself refuses a version that does not load.
    (home / "models" / "tiny" / "aliases.json").write_text('{"history": {"production": [1, 2]}}')
    wait_for(lambda: client.get_stream("stream").last_error)
    feed.send(requests[60:])
    assert_same(feed.end(), expected)
    if fault == "half written":
        assert_same(list(client.push(config, requests, snippets=True)), expected)
        with refused("FAILED_PRECONDITION"):
            list(client.push(everything(model="tiny@2"), []))


def test_the_operator_may_serve_a_folder(serve, home, rows):
    folder = next((home / "models").rglob("*.safetensors")).parent
    client = serve(model=str(folder)).client
    assert models_of(list(client.push(everything(), features(rows())))) == ["tiny@1"]

"""Actions by name through the commands and a server, with a tiny X-CLIP."""

import gc
import json
import time
from contextlib import closing

import pytest

from ontal.engine.models import LoadedModel
from ontal.ingest import streams
from ontal_client import COMPLETED, StreamConfig, video
from ontal_models.errors import InputError
from ontal_models.prompts import model
from ontal_models.prompts.actions import NOTICE
from tests.service.expectations import (
    actions,
    assert_same,
    assert_well_formed,
    everything,
    refused,
    snippets,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.test_resuming import Cable
from tests.service.waiting import Collector, wait_for

pytestmark = pytest.mark.usefixtures("tiny_preview")

# The tiny X-CLIP matches these about as well as the backgrounds, so that there are events.
NAMES = ["sitting", "walking", "an empty room", "playing sports", "standing", "looking around"]
TYPED = ", ".join(NAMES)


def spans(result):
    assert result.exit_code == 0, result.output
    rows = map(json.loads, result.stdout.splitlines())
    return [(row["kind"], row["label"], row["start_seconds"], row["end_seconds"]) for row in rows]


def test_detect_in_process_and_through_a_server_with_no_model(ontal, serve, clip):
    arguments = "detect", clip, "--actions", TYPED, "--json", "--threshold", 0
    local = ontal(*arguments)
    remote = ontal(*arguments, "--server", serve(model=None).server.address)
    assert spans(local) == spans(remote)
    assert "completed" in {kind for kind, *_ in spans(local)}
    assert {label for _, label, *_ in spans(local)} <= set(NAMES)
    assert NOTICE in local.stderr
    assert NOTICE in remote.stderr


def test_a_server_may_have_actions_as_its_default(serve, clip):
    client = serve(model=None, actions=TYPED).client
    push = client.push(everything(), video(clip), snippets=True)
    found = list(push)
    assert list(push.opened.model.classes) == NAMES
    assert push.opened.model.reference.startswith("preview:")
    assert {event.model for event in actions(found)} == {push.opened.model.reference}
    assert_well_formed(found)
    assert_same(list(client.push(everything(actions=NAMES), video(clip), snippets=True)), found)
    trained = list(client.push(everything(model="tiny"), video(clip)))
    assert {event.model for event in actions(trained)} == {"tiny@1"}


@pytest.mark.parametrize("own_actions", [True, False])
def test_a_cut_connection_changes_no_event(serve, stack, clip, monkeypatch, own_actions):
    monkeypatch.setattr(streams, "PROMOTION_POLL_SECONDS", 0.01)
    default = {"model": "tiny"} if own_actions else {"model": None, "actions": TYPED}
    served = serve(checkpoint_seconds=0, **default)
    config, requests = everything(actions=NAMES * own_actions), list(one_by_one(video(clip)))
    expected = list(served.client.push(config, requests))
    cable = stack.enter_context(closing(Cable(served.server.address)))
    feed = Feed(cable, config, reconnect_seconds=60)
    feed.send(requests[:150], until_snippets=20)
    time.sleep(0.1)  # a stream with its own actions must not follow the default model meanwhile
    cable.cut()
    wait_for(lambda: feed.push.resumes)
    feed.send(requests[150:])
    assert_same(actions(feed.end()), expected)


def test_a_camera_keeps_its_actions_over_a_restart(ontal, serve, http_camera):
    first = serve(model=None)
    arguments = "--actions", "waving, falling down", "--server", first.server.address
    added = ontal("streams", "add", "door", http_camera().url, *arguments)
    assert added.exit_code == 0, added.output
    assert NOTICE in added.stderr
    first.stop()
    watched = Collector(serve(model=None).client.watch(snippets=True))
    assert set(wait_for(watched.snippets)[0].scores) == {"waving", "falling down"}


def test_instances_get_clips(serve, clip):
    client = serve(model=None, clips=True).client
    found = list(client.push(everything(actions=NAMES), video(clip)))
    completed = {event.id for event in found if event.kind == COMPLETED}
    assert completed
    wait_for(lambda: {each.id for each in client.clips.list()} == completed)


def test_memory_does_not_grow_with_the_sets_that_clients_send(serve):
    def loaded():
        gc.collect()
        return sum(type(each) is LoadedModel for each in gc.get_objects())

    client, before = serve(model=None).client, loaded()
    for number in range(20):
        list(client.push(everything(actions=[f"action {number}"]), []))
    wait_for(lambda: loaded() - before == 1, seconds=10)


def test_trained_models_do_not_load_the_text_encoder(serve, clip, monkeypatch):
    monkeypatch.delattr(model, "TextEncoder")
    assert snippets(serve().client.push(everything(), video(clip), snippets=True))


def test_the_server_refuses_bad_actions_and_goes_on(serve, clip):
    client = serve(model=None).client
    for fields, message in [
        ({}, "no model and no actions"),
        ({"actions": ["a"], "model": "tiny"}, "not both"),
        ({"actions": [str(number) for number in range(33)]}, "not 33"),
        ({"actions": ["倒" * 50]}, "too long for the text encoder"),
        ({"actions": ["a"], "classes": ["b"]}, "has no class 'b'"),
    ]:
        with refused("INVALID_ARGUMENT", message):
            list(client.push(StreamConfig(id="stream", **fields), []))
    assert snippets(client.push(everything(actions=["a"]), video(clip), snippets=True))
    with pytest.raises(InputError, match="not both"):
        serve(model="tiny", actions="a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--actions", " , "], "at least one action"),
        (["--actions", "a", "--model", "tiny"], "cannot go with the model tiny"),
        (["--actions", "a", "--offline"], "needs a trained model"),
    ],
)
def test_detect_explains_mistakes(ontal, clip, arguments, message):
    result = ontal("detect", clip, *arguments)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_camera_keeps_the_actions_of_the_server_that_it_was_added_to(serve, http_camera):
    first = serve(model=None, actions=TYPED)
    first.client.add_stream(everything(), http_camera().url)
    model = first.client.get_stream("stream").model
    first.stop()
    assert serve().client.get_stream("stream").model == model != "tiny@1"

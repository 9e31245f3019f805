"""Several servers on one store and one registry."""

import uuid
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.ingest.placement import Load, WorkerNote, place, should_give_one_up
from ontal.registry import open_registry
from ontal_client import Client, features
from ontal_models.errors import InputError
from tests.isolation import pytest_in_isolation
from tests.service.expectations import assert_same, assert_well_formed, everything, refused
from tests.service.feeds import Feed
from tests.service.models import publish_tiny
from tests.service.server_process import ServerProcess
from tests.service.waiting import wait_for


def spread(client):
    return sorted(
        Counter(stream.worker for stream in client.list_streams()).items(), key=lambda p: p[1]
    )


def test_cameras_spread_by_spare_capacity(redis, serve, http_camera):
    small, large = (serve(store=redis.url, max_streams=n, lease_seconds=2) for n in (2, 6))
    url = http_camera(mute=True).url
    for number in range(8):
        small.client.add_stream(everything(str(number)), url)
        if number in (3, 7):
            wanted = [(number + 1) // 4, 3 * (number + 1) // 4]
            wait_for(lambda w=wanted: [n for id, n in spread(large.client) if id] == w)
    with refused("RESOURCE_EXHAUSTED", "limit of 8"):
        large.client.add_stream(everything("one more"), url)
    large.stop()
    assert spread(small.client)[-1] == ("", 6)
    with refused("ALREADY_EXISTS"):
        list(small.client.push(everything("7"), []))


def test_any_server_answers_for_a_push(redis, serve, rows):
    one, other = (serve(store=redis.url, lease_seconds=2).client for _ in range(2))
    feed = Feed(one, everything())
    feed.send(features(rows(60)), until_snippets=60)
    wait_for(lambda: other.get_stream("stream").position_seconds == 15)
    with refused("ALREADY_EXISTS"):
        list(other.push(everything(), []))
    other.remove_stream("stream")
    feed.join()
    assert list(other.events(["stream"])) == feed.events()
    assert (feed.error.code.name, other.list_streams()) == ("ABORTED", [])
    assert_well_formed(feed.messages)


def test_a_push_moves_to_another_server_when_its_own_dies(redis, registry, home, rows, stack):
    servers = [stack.enter_context(closing(ServerProcess(home, redis.url))) for _ in range(2)]
    both = stack.enter_context(Client("ipv4:" + ",".join(each.address for each in servers)))
    requests, other = list(features(rows())), stack.enter_context(Client(servers[1].address))
    feed = Feed(both, everything(), reconnect_seconds=60)
    feed.send(requests[:70], until_snippets=70)
    servers[0].kill()
    feed.send(requests[70:])
    feed.end()
    assert feed.push.resumes == 1
    assert_same(feed.events(), list(other.push(everything("alone"), requests)))


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(0, 12)), min_size=2, max_size=5))
def test_evening_out_comes_to_rest(workers):
    loads = [
        Load(str(n), WorkerNote(capacity=capacity, overloaded=False, group=""), min(held, capacity))
        for n, (capacity, held) in enumerate(workers)
    ]
    for _ in range(60):
        if giver := next((load for load in loads if should_give_one_up(load, loads)), None):
            giver.cameras -= 1
            taker = place(loads)
            assert taker is not giver
            taker.cameras += 1
    assert not giver
    assert max(load.share() for load in loads) <= min(load.share(+1) for load in loads)


def test_the_registry_may_be_an_fsspec_url(serve, recipe, rows, monkeypatch):
    monkeypatch.setenv("ONTAL_REGISTRY", f"memory://{uuid.uuid4().hex}/models")
    registry = open_registry()
    assert registry.names() == []
    assert [publish_tiny(registry, recipe, "far", seed).version for seed in (0, 1)] == [1, 2]
    client = serve(model="far").client

    def model():
        return next(iter(client.push(everything(uuid.uuid4().hex), features(rows())))).model

    assert (registry.names(), model()) == (["far"], "far@1")
    open_registry().promote("far")
    assert model() == "far@2"
    open_registry().rollback("far")
    assert model() == "far@1"
    (registry.path("far", 3) / ".claim").write_bytes(b"")  # another publisher, halfway
    assert (publish_tiny(registry, recipe, "far").version, registry.versions("far")) == (
        4,
        [1, 2, 4],
    )
    monkeypatch.setenv("ONTAL_REGISTRY", "nonsense://:hunter2@bucket")
    with pytest.raises(InputError, match=r"^A registry cannot be kept in nonsense://: fsspec"):
        open_registry()


def test_workers_need_redis(ontal):
    assert "--store redis://" in ontal("cluster", "up").stderr


@pytest.mark.timeout(600)
def test_on_a_ray_cluster_of_two_nodes():
    assert pytest_in_isolation("-xq", Path(__file__).with_name("on_ray.py")) == 0

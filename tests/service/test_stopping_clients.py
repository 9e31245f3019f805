"""Clients that freeze, vanish or stop reading."""

import time
from collections import Counter

import grpc
import pytest

from ontal.events import subscriptions
from ontal.ingest import push
from ontal_client import COMPLETED, features, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub
from tests.service.expectations import (
    assert_same,
    assert_well_formed,
    covered_seconds,
    everything,
    refused,
)
from tests.service.feeds import Feed
from tests.service.waiting import Collector, wait_for


def run(client, inputs, id="stream", **options):
    return list(client.push(everything(id), inputs, snippets=True, **options))


def test_a_cancel_that_meets_the_idle_timer_leaves_no_trace(serve, rows):
    client = serve(idle_seconds=0.3, max_streams=2).client
    alone = [run(client, list(features(rows(60, seed)))) for seed in (1, 2)]
    for delay in (0.29, 0.297, 0.3, 0.303):
        feed = Feed(client, everything("first"))
        feed.send(features(rows(20)))
        time.sleep(delay)
        feed.cancel()
        wait_for(lambda: not client.list_streams())
        pushes = [
            Collector(client.push(everything(id), list(features(rows(60, seed))), snippets=True))
            for id, seed in (("first", 1), ("second", 2))
        ]
        for pushed, expected in zip(pushes, alone, strict=True):
            assert_same(pushed.join(), expected)


def test_a_frozen_sender_loses_its_slot(serve, clip):
    client = serve(idle_seconds=2, max_streams=1).client
    watched, frozen = Collector(client.watch()), Feed(client, everything("frozen"))
    frozen.send(list(video(clip))[:6])
    with refused("RESOURCE_EXHAUSTED", "limit of 1 streams"):
        run(client, video(clip))
    assert_well_formed(frozen.join())
    assert frozen.error.code == grpc.StatusCode.DEADLINE_EXCEEDED
    assert covered_seconds(run(client, video(clip))) == 12
    wait_for(lambda: watched.events(stream="frozen") == frozen.events())


def test_a_cancelled_push_closes_its_actions_and_frees_its_id(client, rows):
    watched = Collector(client.watch())
    for _ in range(5):
        feed = Feed(client, everything())
        assert feed.error is None
        feed.send(features(rows(40)), until_snippets=40)
        feed.cancel()
        wait_for(lambda: not client.list_streams())
    run(client, features(rows(40)), id="last")
    wait_for(lambda: watched.events(COMPLETED, stream="last"))
    runs = Counter(event.run for event in watched.events(stream="stream"))
    assert len(runs) == 5
    for id in runs:
        assert_well_formed([event for event in watched.events() if event.run == id])


@pytest.fixture
def unread_channel(stack):
    """With a small fixed window, so that gRPC's own buffers fill soon."""
    options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    return lambda address: OntalServiceStub(
        stack.enter_context(grpc.insecure_channel(address, options))
    )


def test_a_reader_that_falls_behind_is_told_and_holds_no_one_up(
    serve, rows, monkeypatch, unread_channel
):
    monkeypatch.setattr(subscriptions, "MAX_UNREAD", 200)
    monkeypatch.setattr(push, "UNREAD_BEFORE_WAITING", 20)
    served = serve()
    asleep = unread_channel(served.server.address).Watch(pb.WatchRequest(snippets=True))
    asleep.initial_metadata()
    messages = run(served.client, features(rows(1500)))
    assert covered_seconds(messages) == 375
    received = []
    with pytest.raises(grpc.RpcError, match="fell 200 messages behind"):
        received.extend(getattr(each, each.WhichOneof("output")) for each in asleep)
    assert received == messages[: len(received)]


def test_a_sender_that_never_reads_loses_its_slot(serve, rows, monkeypatch, unread_channel):
    monkeypatch.setattr(push, "UNREAD_BEFORE_WAITING", 20)
    served = serve(idle_seconds=1)
    opening = pb.PushRequest(open=pb.PushOpen(config=everything(), snippets=True))
    call = unread_channel(served.server.address).Push(iter([opening, *features(rows(3000))]))
    wait_for(served.client.list_streams)
    wait_for(lambda: not served.client.list_streams())
    with pytest.raises(grpc.RpcError, match="read nothing for 1 s"):
        list(call)

"""The event log as clients see it: cursors, restarts, retention and a store that is down."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ontal.engine.lanes import Lane
from ontal.events import retention
from ontal.events.stores import sqlite_file
from ontal.ingest import streams
from ontal_client import COMPLETED, GAP, AsyncClient, features, video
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
from tests.service.live_sources import free_ports
from tests.service.redis_server import RedisServer
from tests.service.scraping import scrape
from tests.service.waiting import Collector, wait_for


def push(client, rows, id="stream"):
    return list(client.push(everything(id), features(rows)))


def is_serving(server):
    with grpc.insecure_channel(server.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING


def test_a_subscriber_resumes_by_itself_after_a_restart(store_url, serve, rows, stack):
    settings = {"store": store_url, "port": free_ports(1)[0], "reconnect_seconds": 60}
    first = serve(**settings)
    earlier = push(first.client, rows(), "earlier")
    subscriptions = first.client.watch(), first.client.watch(from_start=True)
    fresh, replaying = map(Collector, subscriptions)
    later = push(first.client, rows(), "before")
    first.stop()
    later += push(serve(store=store_url).client, rows(), "meanwhile")
    serve(**settings)
    wait_for(lambda: len(fresh.messages) >= len(later) <= len(replaying.messages) - len(earlier))
    for subscription in subscriptions:
        subscription.cancel()
    assert (fresh.join(), replaying.join()) == (later, earlier + later)
    assert subscriptions[0].cursor == later[-1].cursor


def test_the_asyncio_client_pages_and_follows(serve, rows):
    served = serve()
    events = push(served.client, rows())

    async def read():
        async with AsyncClient(served.server.address) as client:
            page = await client.list_events(page_size=3)
            rest = [event async for event in client.events(cursor=page.cursor)]
            bounded = await client.watch(cursor=page.cursor, until=datetime.now(UTC))
            return [*page.events, *rest], [event async for event in bounded]

    time.sleep(0.002)
    assert asyncio.run(read()) == (events, events[3:])


def test_watch_replays_and_filters(serve, ontal, rows):
    served = serve()
    first = push(served.client, rows(), "first")
    time.sleep(0.002)
    between = datetime.now().isoformat()
    time.sleep(0.002)
    second = push(served.client, rows(), "second")

    def watch(*options):
        result = ontal("watch", "--server", served.server.address, "--json", *options)
        cursors = [json.loads(line)["cursor"] for line in result.stdout.splitlines()]
        return (
            result.stderr
            if result.exit_code
            else [e for e in first + second if e.cursor in cursors]
        )

    assert (
        watch("--from-start", "--no-follow")
        == watch("--no-follow", "--since", "1h")
        == first + second
    )
    assert (
        watch("--no-follow", "--stream", "second")
        == watch("--no-follow", "--since", between)
        == second
    )
    assert watch("--from-start", "--until", between) == first
    assert watch("--no-follow", "--cursor", second[1].cursor) == second[2:]
    instances = [e for e in first + second if e.kind == COMPLETED and e.label == "a"]
    best = max(event.score for event in instances)
    found = watch("--no-follow", "--classes", "a", "--kinds", "completed", "--min-score", best)
    assert instances != found == [event for event in instances if event.score == best]
    for options, words in (
        (["--cursor", "x"], "is not a cursor"),
        (["--cursor", "1-0"], "has expired"),
        (["--kinds", "done"], "A kind is one of"),
        (["--since", "noon"], "is not a time"),
        (["--min-score", "nan"], "from 0 to 1"),
        (["--from-start", "--scores"], "not stored"),
    ):
        assert words in watch(*options)


def test_a_reader_that_stalls_catches_up_or_is_told_what_expired(serve, rows, monkeypatch, stack):
    monkeypatch.setattr(retention, "TRIM_EVERY_SECONDS", 0.05)
    served = serve()
    options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    channel = stack.enter_context(grpc.insecure_channel(served.server.address, options))
    asleep = OntalServiceStub(channel).Watch(pb.WatchRequest())
    asleep.initial_metadata()
    events = push(served.client, rows(600))
    awake = (response.event for response in asleep if response.HasField("event"))
    assert [next(awake) for _ in events] == events
    served.stop()

    client = serve(retention_events=5).client
    wait_for(lambda: list(client.events()) == events[-5:])
    with refused("OUT_OF_RANGE", "has expired"):
        client.watch(cursor=events[-7].cursor)
    assert next(iter(client.watch(cursor=events[-6].cursor))) == events[-5]


def test_a_quiet_subscriber_that_pings_often_stays_connected(serve, rows, stack):
    served = serve()
    options = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    channel = stack.enter_context(grpc.insecure_channel(served.server.address, options))
    quiet = OntalServiceStub(channel).Watch(pb.WatchRequest())
    quiet.initial_metadata()
    time.sleep(2)  # gRPC's default is to hang up at the third such ping
    events = push(served.client, rows())
    assert next(each.event for each in quiet if each.HasField("event")) == events[0]


@pytest.fixture
def outage(store_url, request, monkeypatch, stack):
    """Calls that take the store down, and bring it back."""
    if store_url.startswith("redis"):
        redis = request.getfixturevalue("redis")
        return redis.stop, redis.start
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.1)
    db = stack.enter_context(closing(sqlite3.connect(store_url, isolation_level=None)))
    return lambda: db.execute("BEGIN IMMEDIATE"), db.rollback


def test_events_wait_in_a_bounded_buffer_while_the_store_is_down(store_url, outage, serve, rows):
    served = serve(store=store_url, http_port=0, store_buffer=20, lease_seconds=1)
    requests, (go_down, come_back) = list(features(rows(400))), outage
    expected = list(served.client.push(everything("alone"), requests, snippets=True))
    watched, feed = Collector(served.client.watch()), Feed(served.client, everything())
    feed.send(requests[:100], until_snippets=100)
    delivered = len(feed.events())
    go_down()
    feed.send(requests[100:])
    wait_for(lambda: scrape(served.server)["ontal_store_waiting_messages"] >= 20)
    wait_for(lambda: not is_serving(served.server))
    with refused("UNAVAILABLE", "event store is down"):
        push(served.client, rows(), "refused")
    time.sleep(1)  # every lease expires
    metrics = scrape(served.server)
    assert (metrics["ontal_store_up"], len(feed.events())) == (0, delivered)
    assert metrics["ontal_store_waiting_messages"] < 20 + 20 * 4  # one batch may overshoot
    assert served.client.get_stream("stream").position_seconds < 50
    come_back()
    assert_same(feed.end(), expected)
    wait_for(lambda: watched.messages == feed.events() and is_serving(served.server))


def test_live_video_that_cannot_wait_for_the_store_is_a_gap(redis, serve, clip):
    served = serve(store=redis.url, http_port=0, store_buffer=1, max_lag_seconds=1)
    feed, requests = Feed(served.client, everything(), live=True), list(video(clip))
    redis.stop()
    for request in requests:
        feed.send([request])
        time.sleep(0.1)
    wait_for(lambda: scrape(served.server)["ontal_store_waiting_messages"])
    time.sleep(1)
    redis.start()
    assert covered_seconds(feed.end()) == 12
    assert_well_formed(feed.messages)
    assert "the event store was down" in {gap.reason for gap in feed.events(GAP)}


def test_a_live_stream_is_still_read_while_the_store_is_down(redis, serve, rows, monkeypatch):
    added, add = [], Lane.add

    async def counting(lane, *arguments):
        added.append(await add(lane, *arguments))

    monkeypatch.setattr(Lane, "add", counting)
    served = serve(store=redis.url, store_buffer=1, max_lag_seconds=0.1)
    feed = Feed(served.client, everything(), live=True)
    redis.stop()
    for count, row in enumerate(rows(100), 1):  # three times what a lane holds
        feed.send(features(row[None]))
        wait_for(lambda count=count: len(added) == count)
        time.sleep(0.005)
    redis.start()
    assert covered_seconds(feed.end()) == 25


def test_a_server_stops_even_if_the_store_stays_down(redis, serve, rows, monkeypatch, caplog):
    monkeypatch.setattr(streams, "STORE_PATIENCE_SECONDS", 0.5)
    served, requests = serve(store=redis.url, http_port=0), list(features(rows()))
    expected = push(served.client, rows(), "alone")
    feed = Feed(served.client, everything())
    feed.send(requests[:40], until_snippets=40)
    redis.stop()
    feed.send(requests[40:80])
    wait_for(lambda: scrape(served.server)["ontal_store_waiting_messages"])
    served.stop()
    feed.end()
    assert "messages unstored" in caplog.text
    redis.start()
    rest = serve(store=redis.url).client.push(everything(), requests, resume=feed.error.resume)
    assert_same(feed.events() + list(rest), expected)


def test_a_redis_that_comes_back_empty_loses_no_camera(tmp_path, stack, serve, http_camera, caplog):
    redis = stack.enter_context(closing(RedisServer(tmp_path / "redis", "--appendonly", "no")))
    served = serve(store=redis.url, lease_seconds=1)
    assert "appendonly is no" in caplog.text
    served.client.add_stream(everything(), http_camera().url)
    watched = Collector(served.client.watch(from_start=True))
    wait_for(lambda: watched.messages)
    redis.stop()
    redis.start()
    watched.join()
    assert watched.error.code == grpc.StatusCode.OUT_OF_RANGE
    [event, *_] = wait_for(lambda: list(served.client.events()))
    assert event.run == watched.messages[0].run
    wait_for(lambda: "written again" in caplog.text)
    assert served.client.get_stream("stream").reconnects == 0


def test_detect_in_process_leaves_no_log(ontal, registry, clip, home):
    assert ontal("detect", clip, "--model", "tiny").exit_code == 0
    assert [path.name for path in home.iterdir()] == ["models"]

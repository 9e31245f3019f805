"""One contract for SQLite and Redis."""

import asyncio
import sqlite3
import time
from contextlib import aclosing, closing
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ontal.errors import CursorExpired, LeaseLost, NotReady, StoreDown
from ontal.events import log as log_module
from ontal.events import retention
from ontal.events.cursors import parse_cursor, position_at
from ontal.events.leases import Leases
from ontal.events.log import EventLog
from ontal.events.retention import Retention
from ontal.events.stores.interface import Commit, Revision
from ontal.events.stores.opening import open_store
from ontal_client import COMPLETED, GAP, OFFLINE, STARTED, Event
from ontal_client.v1.ontal_pb2 import EventFilter
from ontal_models.errors import InputError
from tests.service.live_sources import free_ports

ODD = "é '\"%*:{x} 1-2"


@pytest.fixture
def run(stack):
    return stack.enter_context(asyncio.Runner()).run


@pytest.fixture
def connect(store_url, stack, run):
    def open_one():
        opened = open_store(store_url)
        stack.callback(lambda: run(opened.__aexit__(None, None, None)))
        return run(opened.__aenter__())

    return open_one


@pytest.fixture
def store(connect):
    return connect()


@pytest.fixture
def write(store, run):
    lease, serials = run(store.acquire("writer", 60)), count(1)
    return lambda events: store.commit([Commit(lease, next(serials), events, b"")])


def numbered(*numbers, stream="s"):
    return [Event(stream=stream, sequence=number, kind=COMPLETED, label="a") for number in numbers]


def read_all(run, store, cursor="", filter=None, limit=100):
    events = []
    while True:
        page = run(EventLog(store).read(cursor, filter, limit))
        assert len(page.events) <= limit
        events, cursor = events + page.events, page.cursor
        if not page.has_more:
            return events


def numbers(events):
    return [event.sequence for event in events]


def test_events_and_their_checkpoint_outlive_the_connection(connect, store, run):
    lease, events = run(store.acquire(ODD, 60)), numbered(1, 2, 3, stream=ODD)
    checkpoint = bytes(range(256)) * 500
    [before] = run(store.commit([Commit(lease, 1, events, checkpoint)]))
    other = connect()
    found = read_all(run, other, filter=EventFilter(streams=[ODD]))
    assert [parse_cursor(event.cursor) - before for event in found] == numbers(found) == [1, 2, 3]
    assert found[0].store_time.ToMilliseconds() / 1000 == pytest.approx(time.time(), abs=60)
    assert (run(other.checkpoint(ODD)), run(other.checkpoint("other"))) == (checkpoint, None)


def test_a_repeated_commit_is_stored_once(store, run):
    commit = Commit(run(store.acquire("s", 60)), 1, numbered(1, 2), b"")
    assert run(store.commit([commit])) == run(store.commit([commit]))
    run(store.commit([Commit(commit.lease, 2, numbered(3), b"later"), commit]))
    assert (numbers(read_all(run, store)), run(store.checkpoint("s"))) == ([1, 2, 3], b"later")


def test_a_lease_has_one_holder_and_only_the_newest_can_write(store, run):
    old, bystander = run(store.acquire("s", 60)), run(store.acquire("t", 60))
    assert run(store.acquire("s", 60)) is None
    assert run(store.renew({old: b"note"}, 0)) == ["held"]
    # Expiry alone ends nothing.
    assert None not in run(store.commit([Commit(old, 1, numbered(1), b"old")]))
    new = run(store.acquire("s", 60))
    assert new.fence > old.fence
    commits = [Commit(old, 2, numbered(2), b"stale"), Commit(bystander, 1, numbered(3), b"")]
    assert [position is None for position in run(store.commit(commits))] == [True, False]
    assert (numbers(read_all(run, store)), run(store.checkpoint("s"))) == ([1, 3], b"old")
    with pytest.raises(LeaseLost):
        run(EventLog(store).save_cursor(old, "1-0"))
    run(store.release(old))
    assert run(store.renew({old: b"", new: b""}, 60)) == ["lost", "held"]
    run(store.release(forced := run(store.acquire("s", 60, force=True))))
    assert run(store.renew({old: b"", new: b"", forced: b""}, 60)) == ["lost"] * 3
    assert run(store.checkpoint("s")) == b"old"


def test_leases_carry_notes_and_can_be_recalled(store, run):
    live, dead = run(store.acquire("live", 60)), run(store.acquire("dead", 60))
    run(store.renew({dead: b""}, 0))
    run(store.recall("live"))
    run(store.recall("absent"))
    assert run(store.renew({live: b"\x00\xff"}, 60)) == ["recalled"]
    states = {each.name: (each.seconds_left > 0, each.note) for each in run(store.leases())}
    assert states == {"live": (True, b"\x00\xff"), "dead": (False, b"")}


def test_records_and_saved_cursors(store, run):
    assert [run(store.put("t", ODD, value, new=True)) for value in (b"\xff", b"2")] == [True, False]
    assert (run(store.records("t")), run(store.records("u"))) == ({ODD: b"\xff"}, {})
    assert [run(store.delete("t", ODD)) for _ in range(2)] == [True, False]
    log = EventLog(store)
    assert run(log.saved_cursor("hook")) is None
    run(log.save_cursor(run(store.acquire("hook", 60)), "5-0"))
    assert run(log.saved_cursor("hook")) == "5-0"


def test_pages_of_any_filter_hold_each_match_once(store, write, run, monkeypatch):
    monkeypatch.setattr(log_module, "SEARCHED_PER_PAGE", 24)
    events = [
        Event(sequence=n, stream="stuv"[n * n % 7 % 4], label=label, kind=kind, score=n % 10 / 10)
        for n in range(90)
        for label, kind in [[("a", STARTED), ("b", COMPLETED), ("c", COMPLETED), ("", GAP)][n % 4]]
    ]
    for first in range(0, 90, 10):
        run(write(events[first : first + 10]))
        time.sleep(0.002)
    stored = read_all(run, store)
    assert numbers(stored) == list(range(90))

    def some(values):
        return st.lists(st.sampled_from(values), max_size=3)

    places = st.none() | st.sampled_from(stored)

    @settings(suppress_health_check=list(HealthCheck))
    @given(
        some("stuvx"),
        some("abx"),
        some([STARTED, COMPLETED, GAP]),
        st.floats(0, 1),
        places,
        places,
        places,
        st.integers(1, 40),
    )
    def check(streams, classes, kinds, score, since, until, after, limit):
        times = {"since": since and since.store_time, "until": until and until.store_time}
        filter = EventFilter(
            streams=streams, classes=classes, kinds=kinds, min_score=score, **times
        )
        assert numbers(read_all(run, store, after.cursor if after else "", filter, limit)) == [
            e.sequence
            for e in stored
            if e.stream in (streams or "stuv") and e.kind in (kinds or [e.kind])
            if not e.label or (e.label in (classes or "abc") and e.score >= score)
            if not since or e.sequence >= since.sequence // 10 * 10
            if not until or e.sequence < until.sequence // 10 * 10
            if not after or e.sequence > after.sequence
        ]

    check()


def test_retention_expires_only_the_cursors_that_would_miss_events(store, write, run):
    empty = run(EventLog(store).head())
    run(write(numbered(1, 2, 3, stream="gone") + numbered(4, 5)))
    cursors = [event.cursor for event in read_all(run, store, empty)]
    assert [run(store.trim(0, keep=2, limit=2)) for _ in range(3)] == [2, 1, 0]
    assert numbers(read_all(run, store)) == numbers(read_all(run, store, cursors[2])) == [4, 5]
    assert numbers(read_all(run, store, filter=EventFilter(classes=["a"]))) == [4, 5]
    assert read_all(run, store, filter=EventFilter(streams=["gone"])) == []
    for cursor in (empty, cursors[1], "1-0", "9999999999999-999999"):
        with pytest.raises(CursorExpired):
            read_all(run, store, cursor)
    assert run(store.trim(position_at(time.time() + 1), keep=100, limit=100)) == 2
    run(write(numbered(6)))
    assert numbers(read_all(run, store, cursors[4])) == [6]


def gaps_of(stream, seconds, run="run"):
    return [
        Event(stream=stream, run=run, kind=GAP, start_seconds=at, end_seconds=at + 1)
        for at in seconds
    ]


@pytest.mark.parametrize("batch", [12, 2000])
def test_a_flood_of_gaps_is_merged_and_spares_actions(store, write, run, monkeypatch, batch):
    monkeypatch.setattr(retention, "MERGED_AT_ONCE", batch)
    keeper, cursors = Retention(store, 30, 20), [run(EventLog(store).head())]
    run(write([gap for number in range(12) for gap in gaps_of("push", [0], str(number))]))
    for number in range(20):
        seconds = range(10 * number, 10 * number + 10)
        flood = [gap for at in seconds for id in "ab" for gap in gaps_of(id, [at])]
        run(write([*numbered(number), Event(stream="a", run="run", kind=OFFLINE), *flood]))
        cursors.append(read_all(run, store)[-15].cursor)  # of a gap that will be merged away
        run(keeper.trim())
    events = read_all(run, store, limit=7)
    assert numbers(each for each in events if each.label) == list(range(20))
    assert len(events) - 20 == run(store.count_notices()) <= 30
    for id in "ab":
        gaps = read_all(run, store, filter=EventFilter(streams=[id], kinds=[GAP]))
        assert gaps[0].reason == retention.MERGED
        assert [0, *(gap.end_seconds for gap in gaps)] == [*(g.start_seconds for g in gaps), 200]
    for cursor in cursors:
        later = [each for each in events if parse_cursor(each.cursor) > parse_cursor(cursor)]
        assert read_all(run, store, cursor) == later
    run(write(numbered(20, 21)))
    run(keeper.trim())
    assert numbers(each for each in read_all(run, store) if each.label) == list(range(2, 22))
    with pytest.raises(CursorExpired):
        read_all(run, store, cursors[1])


def test_gaps_that_cannot_be_merged_are_bounded_too(store, write, run, monkeypatch):
    monkeypatch.setattr(retention, "SPARE_NOTICES", 5)
    run(write([gap for number in range(30) for gap in gaps_of("push", [0], str(number))]))
    run(Retention(store, 30, 10).trim())
    assert [int(event.run) for event in read_all(run, store)] == list(range(15, 30))


def test_a_merge_that_another_server_has_outdated_changes_nothing(store, write, run):
    run(write(gaps_of("a", range(3))))
    rows = run(store.scan(0, 3)).rows
    run(store.revise(list(retention.merged(rows[:2]))))
    run(store.revise([Revision(*rows[2], None), Revision(*rows[1], None)]))
    assert [(each.start_seconds, each.end_seconds) for each in read_all(run, store)] == [
        (0, 2),
        (2, 3),
    ]


def test_a_follower_hears_another_connection(connect, write, run):
    log = EventLog(connect())

    async def follow():
        heard = []
        await write(numbered(1))
        async with aclosing(log.follow()) as pages:
            async for page in pages:
                heard += numbers(page.events)
                if len(heard) == 3:
                    return heard
                asyncio.get_running_loop().call_later(
                    0.05, asyncio.ensure_future, write(numbered(len(heard) + 1))
                )
        return None

    assert run(follow()) == [1, 2, 3]


def test_work_runs_on_one_server_and_stops_when_its_lease_is_taken(store, run):
    async def scenario():
        running, changed = set(), asyncio.Queue()

        async def work(lease):
            running.add(lease)
            changed.put_nowait(len(running))
            try:
                await asyncio.Future()
            finally:
                running.remove(lease)
                changed.put_nowait(len(running))

        servers = [Leases(store, 1), Leases(store, 1)]
        tasks = [asyncio.create_task(each.run_alone("hook", work)) for each in servers]
        tasks += [asyncio.create_task(each.keep_renewing()) for each in servers]
        counts = [await changed.get()]
        await store.acquire("hook", 1, force=True)
        counts += [await changed.get(), await changed.get()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return counts

    assert run(scenario()) == [1, 0, 1]


@pytest.mark.parametrize("store_url", ["redis"], indirect=True)
def test_other_programs_read_redis_with_a_consumer_group(redis, store, write, run):
    event = Event(stream=ODD, kind=COMPLETED, label="a", score=0.5, sequence=7, truncated=True)
    with redis.connect() as other:
        other.xgroup_create("ontal:events", "mine", "0", mkstream=True)
        run(write([event]))
        [[_, [(id, fields)]]] = other.xreadgroup("mine", "me", {"ontal:events": ">"})
        assert id == read_all(run, store)[0].cursor
        shown = [fields[name] for name in ("stream", "kind", "score", "truncated", "end_seconds")]
        assert shown == [ODD, "completed", "0.5", "true", ""]
        run(store.trim(0, keep=0, limit=10))
        assert other.xinfo_groups("ontal:events")
        assert not other.keys("ontal:stream:*") + other.keys("ontal:label:*")


def test_what_is_not_a_store_is_refused_and_left_alone(tmp_path, redis, run):
    async def attempt(url):
        async with open_store(str(url)):
            pass

    (tmp_path / "text").write_text("not a database" * 100)
    for name, statement in (("other", "CREATE TABLE t (a)"), ("newer", "PRAGMA user_version = 99")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    for name, words in (("text", "not a database"), ("other", "another"), ("newer", "newer")):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(NotReady, match=words):
            run(attempt(tmp_path / name))
        assert (tmp_path / name).read_bytes() == content
    with redis.connect() as client:
        client.hset("ontal:meta", "version", 99)
    closed = f"redis://:hunter2@127.0.0.1:{free_ports(1)[0]}"
    for url, kind in (
        (redis.url, NotReady),
        (closed, StoreDown),
        (f"{closed}?nonsense=1", InputError),
        ("redis://:hunter2@127.0.0.1:port", InputError),
        ("postgres://:hunter2@127.0.0.1", InputError),
    ):
        with pytest.raises(kind) as caught:
            run(attempt(url))
        assert "hunter2" not in str(caught.value)

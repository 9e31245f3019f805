"""The fault benchmark, in short."""

import asyncio

from benchmarks.faults.failover import run_failover
from benchmarks.faults.kills import make_files, run_kills
from benchmarks.faults.speed import time_pages, time_storing


def test_kills_change_no_event(store_url, registry, home, recipe):
    figures = run_kills(home, store_url, make_files(home, recipe.width, 20), kills=4)
    assert figures["resumes"] >= 3
    assert figures["completed"]


def test_a_dead_or_frozen_server_loses_its_cameras(redis, registry, home):
    assert (
        len(run_failover(home, redis.url, ["kill", "freeze"], lease_seconds=2, resume_seconds=0))
        == 2
    )


def test_the_timed_parts_run(registry, home):
    store = str(home / "events.db")
    assert asyncio.run(time_storing(store, 5))["p99_ms"] > 0
    assert all(time_pages(home, store, 1000).values())

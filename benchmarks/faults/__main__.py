"""python -m benchmarks.faults [kills] [failover] [storing] [pages]

Prints a line of JSON for each part on each store, and fails if an event is lost or doubled.
"""

import argparse
import asyncio
import json
import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from redis import Redis

from benchmarks.faults.failover import run_failover
from benchmarks.faults.kills import make_files, run_kills
from benchmarks.faults.speed import time_pages, time_storing
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.registry.store import Registry
from tests.service.models import publish_tiny
from tests.service.redis_server import RedisServer
from tests.tiny_backbones import tiny_xclip

PARTS = ("kills", "failover", "storing", "pages")
STORES = ("sqlite", "redis")
TIMED_EVENTS = 1500


def measure(part: str, home: Path, url: str, options: argparse.Namespace) -> dict[str, float]:
    if part == "storing":
        synced = asyncio.run(time_storing(url, TIMED_EVENTS, sqlite_sync=True))
        if url.startswith("redis"):
            with Redis.from_url(url) as redis:
                redis.config_set("appendfsync", "everysec")
        each_second = asyncio.run(time_storing(url, TIMED_EVENTS))
        return each_second | {f"synced_{name}": synced[name] for name in ("median_ms", "p99_ms")}
    recipe = resolve_recipe(str(tiny_xclip(home / "backbone")))
    publish_tiny(Registry(home / "models"), recipe)
    if part == "kills":
        return run_kills(home, url, make_files(home, recipe.width, 60), options.kills)
    if part == "pages":
        return time_pages(home, url, options.events)
    seconds = run_failover(home, url, ["kill", "freeze"] * 3)
    return {"kill_worst_seconds": max(seconds[::2]), "freeze_worst_seconds": max(seconds[1::2])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--store", choices=STORES, help="default: both")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--events", type=int, default=1_000_000, help="stored for `pages`")
    parser.add_argument("--folder", help="on the disk to measure; default: the temporary one")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    for part in options.parts or PARTS:
        for store in [options.store] if options.store else STORES:
            with ExitStack() as stack:
                home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.folder)))
                url = str(home / "events.db")
                if store == "redis":
                    url = stack.enter_context(closing(RedisServer(home / "redis"))).url
                figures = {k: round(v, 2) for k, v in measure(part, home, url, options).items()}
            load = round(os.getloadavg()[0], 1)
            print(json.dumps({"part": part, "store": store, **figures, "load": load}), flush=True)


if __name__ == "__main__":
    main()

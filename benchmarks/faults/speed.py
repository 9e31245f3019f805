"""What storing adds to an event, and what a page of a large log takes."""

import asyncio
import random
import time
import uuid
from contextlib import closing
from datetime import UTC
from pathlib import Path

import numpy as np
import torch

from ontal.events.checkpoints import Checkpoint, RunState
from ontal.events.cursors import stamp
from ontal.events.journal import Journal, Writer
from ontal.events.stores.interface import Commit
from ontal.events.stores.opening import open_store
from ontal.metrics import Metrics
from ontal_client import COMPLETED, GAP, Client, Event
from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.oat.detections import StreamOptions
from ontal_models.oat.shape import NetworkShape
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import Model
from tests.service.server_process import ServerProcess

STREAMS, CLASSES = 64, 10
EVENTS_PER_SECOND = 100
BATCH = 1000
PAGES = 30


def invent_event(number: int, stream: str) -> Event:
    event = Event(
        id=uuid.uuid4().hex,
        stream=stream,
        run="0" * 32,
        sequence=number,
        kind=COMPLETED,
        label="rare" if number % 9973 == 0 else f"class {number % CLASSES}",
        score=number * 0.618034 % 1,
        start_seconds=number,
        end_seconds=number + 2,
        emitted_seconds=number + 2.5,
        source_start_seconds=number,
        source_end_seconds=number + 2,
        model="falls@1",
    )
    event.start_time.GetCurrentTime()
    event.end_time.GetCurrentTime()
    return event


async def time_storing(url: str, count: int, sqlite_sync: bool = False) -> dict[str, float]:
    """From saving the detector of a model of the default size until the event may be sent."""
    recipe = FeatureRecipe(width=1812, stride_seconds=0.25)
    model = Model(
        Manifest(name="timed", classes=("a", "b", "c"), recipe=recipe, network=NetworkShape())
    )
    detector, chance = Detector(model, choose_device("cpu", "fp32")), random.Random(0)
    slot = detector.open(StreamOptions())
    detector.step([slot], torch.randn(1, recipe.width))
    began: dict[int, float] = {}
    seconds: list[float] = []

    def deliver(event: Event) -> None:
        seconds.append(time.perf_counter() - began[event.sequence])

    async with open_store(url, sqlite_sync) as store:
        journal = Journal(store, count, Metrics())
        running = asyncio.create_task(journal.run())
        leases = [
            await store.acquire(f"timed/{number}", 600, force=True) for number in range(STREAMS)
        ]
        writers = [Writer(journal, lease, deliver, running.cancel) for lease in leases]
        for number in range(count):
            await asyncio.sleep(chance.expovariate(EVENTS_PER_SECOND))
            event = invent_event(number, f"timed {number % STREAMS}")
            began[number] = time.perf_counter()
            saved = Checkpoint(config=b"", pulled=True, run=RunState(), track=detector.save(slot))
            writers[number % STREAMS].write([event], checkpoint := saved.dump())
        for writer in writers:
            await writer.settled.wait()
        running.cancel()
    median, p99 = np.percentile(seconds, [50, 99]) * 1000
    return {"checkpoint_kb": len(checkpoint) / 1000, "median_ms": median, "p99_ms": p99}


async def fill(url: str, count: int) -> list[Event]:
    """Returns the first event of each batch."""
    firsts = []
    async with open_store(url) as store:
        lease = await store.acquire("filler", 3600)
        for serial, first in enumerate(range(0, count, BATCH), 1):
            events = [
                invent_event(number, "rare" if number % 9967 == 0 else f"camera {number % STREAMS}")
                for number in range(first, first + BATCH)
            ]
            [position] = await store.commit([Commit(lease, serial, events, b"")])
            firsts.append(stamp(events[0], position + 1))
    return firsts


def time_pages(home: Path, url: str, count: int) -> dict[str, float]:
    """The slowest of some ListEvents calls from random places, in milliseconds, by filter."""
    places, chance = asyncio.run(fill(url, count)), random.Random(0)
    filters = {
        "all": {},
        "all_1000": {"page_size": 1000},
        "stream": {"streams": ["camera 7"]},
        "rare_stream": {"streams": ["rare"]},
        "rare_class": {"classes": ["rare"]},
        "score": {"min_score": 0.9},
        "three_streams_class_score": {
            "streams": ["camera 1", "camera 3", "camera 5"],
            "classes": ["class 1"],
            "min_score": 0.99,
        },
        "no_match": {"kinds": [GAP]},
        "time": None,
    }
    slowest = dict.fromkeys(filters, 0.0)
    server = ServerProcess(home, url, retention_events=2 * count)
    with closing(server), Client(server.address) as client:
        client.list_events()
        for name, filter in filters.items():
            for place in chance.choices(places, k=PAGES):
                since = {"since": place.store_time.ToDatetime(UTC)}
                request = since if filter is None else {"cursor": place.cursor, **filter}
                began = time.perf_counter()
                client.list_events(**request)
                slowest[name] = max(slowest[name], (time.perf_counter() - began) * 1000)
    return slowest

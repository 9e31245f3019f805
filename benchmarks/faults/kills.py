"""Pushes files again and again to a server that is killed at random moments."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np

from ontal_client import COMPLETED, STARTED, Client, OntalError, features, video
from tests.drawn_videos import write_video
from tests.service.expectations import actions, assert_same, assert_well_formed, everything
from tests.service.server_process import ServerProcess
from tests.service.waiting import Collector, wait_for

LONGEST_LIFE_SECONDS = 0.4
# These kills do not wait for the pushes to move again, and so meet them as they reconnect.
SHARE_OF_EARLY_KILLS = 0.2


def make_files(folder: Path, width: int, seconds: int) -> dict[str, tuple[list, dict]]:
    """The videos end inside a snippet, and one has few keyframes."""
    steps = np.random.default_rng(0).normal(size=(4 * seconds, width))
    dense = write_video(folder / "dense.mp4", seconds=seconds + 0.125, b_frames=2)
    sparse = write_video(folder / "sparse.ts", seconds=seconds + 0.375, keyframe_interval=170)
    return {
        "dense": (list(video(dense)), {}),
        "sparse": (list(video(sparse)), {"early": True}),
        "features": (list(features(np.repeat(steps, 6, axis=0))), {}),
    }


def run_kills(home: Path, store: str, files: dict, kills: int, seed: int = 0) -> dict[str, int]:
    """Fails unless the senders, a subscriber and the log all have the undisturbed events."""
    chance, stop, pushes = random.Random(seed), threading.Event(), []
    with closing(ServerProcess(home, store)) as server, Client(server.address) as client:
        subscription = client.watch()
        watched = Collector(subscription)
        expected = {
            name: list(client.push(everything(name, **options), requests))
            for name, (requests, options) in files.items()
        }

        def keep_pushing(name: str) -> None:
            requests, options = files[name]
            for number in count():
                push = client.push(everything(f"{name} {number}", **options), requests)
                try:
                    pushes.append((name, push, list(push)))
                except OntalError:
                    if push.opened:
                        raise
                    time.sleep(0.1)  # the server was down before the push began
                if stop.is_set():
                    return

        in_actions = 0
        with ThreadPoolExecutor(len(files)) as threads:
            senders = [threads.submit(keep_pushing, name) for name in files]
            try:
                for _ in range(kills):
                    if chance.random() > SHARE_OF_EARLY_KILLS:
                        restarted_at = time.time()
                        wait_for(lambda at=restarted_at: _video_moved(watched.messages, at))
                    time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
                    server.kill()
                    in_actions += _is_in_an_action(watched.messages)
                    server.start()
            finally:
                stop.set()
            for sender in senders:
                sender.result()
        stored = list(client.events())
        wait_for(lambda: len(watched.messages) >= len(stored))
        subscription.cancel()

    assert watched.join() == stored
    for name, push, events in pushes:
        assert_same(events, expected[name])
        assert_well_formed(events)
        assert events == actions(events) == [e for e in stored if e.run == push.opened.run]
    received = [event for *_, events in pushes for event in events]
    assert len(stored) == len(received) + sum(map(len, expected.values()))
    kinds = Counter(event.kind for event in received)
    return {
        "kills": kills,
        "kills_with_an_action_open": in_actions,
        "files": len(pushes),
        "resumes": sum(push.resumes for _, push, _ in pushes),
        "events": len(received),
        "completed": kinds[COMPLETED],
        "started": kinds[STARTED],
    }


def _video_moved(events: list, since: float) -> bool:
    recent = (event for event in events[-200:] if event.store_time.ToMilliseconds() > since * 1e3)
    return any(event.HasField("source_start_seconds") for event in recent)


def _is_in_an_action(events: list) -> bool:
    return STARTED in {event.id: event.kind for event in list(events)}.values()

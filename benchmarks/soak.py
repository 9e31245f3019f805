"""A day of unreliable cameras through a real server, accelerated: python -m benchmarks.soak

Exits non-zero if memory grows, anything leaks, a second goes unreported or a camera that comes
back waits too long. Needs Linux, and mediamtx on the PATH.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.soak_camera import FPS, KEYFRAME_INTERVAL, SoakCamera
from ontal_client import Client, StreamConfig
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.registry.store import Registry
from tests.drawn_videos import write_video
from tests.service.live_sources import MediaMtx, Publisher
from tests.service.models import publish_tiny
from tests.service.processes import Usage, workers
from tests.service.scraping import scrape
from tests.service.waiting import Collector, wait_for
from tests.tiny_backbones import tiny_xclip

STRIDE_SECONDS = 2.0
WARM_UP_SHARE = 0.1
STEADY_CAMERAS = 2
RTSP_CAMERAS = 8


@dataclass
class Sample:
    done: float  # the share of the video that had been sent
    server: Usage
    workers: dict[int, float]  # megabytes, by process id


@dataclass
class Server:
    pid: int
    client: Client
    http_url: str


@contextmanager
def serving(home: Path) -> Iterator[Server]:
    backbone, registry = str(tiny_xclip(home / "backbone")), Registry(home / "models")
    publish_tiny(registry, resolve_recipe(backbone, STRIDE_SECONDS), name="soak")
    publish_tiny(registry, resolve_recipe(backbone), name="real-time")
    command = [sys.executable, "-m", "ontal", "serve", "--home", str(home), "--port", "0"]
    with (log := home / "server.log").open("w") as file:
        server = subprocess.Popen([*command, "--model", "soak", "--http-port", "0"], stderr=file)
    try:
        wait_for(lambda: "Listening on" in log.read_text() or server.poll(), seconds=300)
        address, http_url = (
            log.read_text().partition(words)[2].split()[0] for words in ("Listening on", "Watch at")
        )
        with Client(address) as client:
            yield Server(server.pid, client, http_url)
    finally:
        server.terminate()
        server.wait()
        if "Traceback" in log.read_text():
            sys.exit(log.read_text())


def soak(server: Server, clip: Path, streams: int, hours: float) -> dict[str, float]:
    pid, client, stop = server.pid, server.client, threading.Event()
    cameras = {f"camera {n}": SoakCamera(clip, stop, n, n < STEADY_CAMERAS) for n in range(streams)}
    subscription = client.watch(list(cameras), snippets=True)

    def listen() -> None:
        for message in subscription:
            cameras[message.stream].hear(message)

    threading.Thread(target=listen, daemon=True).start()
    idle_before, started_at = Usage.of(pid), time.monotonic()
    for id, camera in cameras.items():
        client.add_stream(StreamConfig(id=id, threshold=0), camera.url)
    for camera in cameras.values():  # only now, since a server that is behind takes no more
        camera.thread.start()
    samples: list[Sample] = []
    while any(camera.thread.is_alive() for camera in cameras.values()):
        time.sleep(1)
        done = sum(sum(camera.sent) for camera in cameras.values()) / (hours * 3600)
        if done >= 1:
            stop.set()
        else:
            sizes = {worker: Usage.of(worker).megabytes for worker in workers(pid)}
            samples.append(Sample(done, Usage.of(pid), sizes))
        print(f"\r{done:.0%}", end="", file=sys.stderr)
    print(file=sys.stderr)
    wall_seconds = time.monotonic() - started_at
    wait_for(lambda: not any(stream.decoder for stream in client.list_streams()))
    for id in cameras:
        client.remove_stream(id)
    time.sleep(2)  # for the last events, and for the workers to end
    idle_after = Usage.of(pid)
    subscription.cancel()
    metrics = scrape(server)

    warm = [sample for sample in samples if WARM_UP_SHARE <= sample.done <= 2 * WARM_UP_SHARE]
    halfway = [sample for sample in samples if 0.45 <= sample.done <= 0.55]
    end = [sample for sample in samples if sample.done >= 0.9]
    lasting = warm[0].workers.keys() & end[-1].workers.keys()
    figures = {
        "wall_seconds": wall_seconds,
        "sent_seconds": sum(sum(camera.sent) for camera in cameras.values()),
        "connections": sum(len(camera.sent) for camera in cameras.values()),
        "corrupt_packets": sum(camera.corrupt_packets for camera in cameras.values()),
        "holes": sum(camera.holes for camera in cameras.values()),
        "largest_shortfall_seconds": max(camera.shortfall_seconds for camera in cameras.values()),
        "unclosed_actions": sum(len(camera.open_actions) for camera in cameras.values()),
        "clips_announced": sum(camera.announced_clips for camera in cameras.values()),
        "clips_stored": sum(metrics["ontal_clips_total", kind] for kind in ("whole", "partial")),
        "clips_refused": metrics["ontal_clips_total", "failed"],
        "descriptors_idle_before": idle_before.descriptors,
        "descriptors_idle_after": idle_after.descriptors,
        "workers_left": len(workers(pid)),
        "slowest_recovery_seconds": max(s for each in cameras.values() for s in each.recoveries),
    }
    for camera in cameras.values():
        for fate, seconds in camera.seconds_by_fate.items():
            figures[f"seconds: {fate}"] = figures.get(f"seconds: {fate}", 0) + seconds
    for when, chosen in (("warm", warm), ("halfway", halfway), ("end", end)):
        figures[f"threads_{when}"] = max(sample.server.threads for sample in chosen)
        parts = {
            "server": [each.server.megabytes for each in chosen],
            "lasting_workers": [sum(each.workers.get(p, 0) for p in lasting) for each in chosen],
            "total": [each.server.megabytes + sum(each.workers.values()) for each in chosen],
        }
        figures |= {f"{part}_megabytes_{when}": median(sizes) for part, sizes in parts.items()}
    return figures


def rtsp_recoveries(client: Client, mediamtx: MediaMtx) -> list[float]:
    """At real speed, where probing and the wait for a keyframe count too."""
    watched, recoveries = Collector(client.watch(snippets=True)), []

    def come_back(id: str) -> None:
        with closing(Publisher(mediamtx, id)):
            client.add_stream(StreamConfig(id=id, model="real-time"), mediamtx.url("rtsp", id))
            wait_for(lambda: watched.snippets(id))
        time.sleep(random.uniform(5, 7))  # long enough for the longest back-off
        count, back_at = len(watched.snippets(id)), time.monotonic()
        with closing(Publisher(mediamtx, id)):
            wait_for(lambda: len(watched.snippets(id)) > count)
            recoveries.append(time.monotonic() - back_at)

    with ThreadPoolExecutor(RTSP_CAMERAS) as threads:
        list(threads.map(come_back, [f"rtsp{number}" for number in range(RTSP_CAMERAS)]))
    return recoveries


def failures(figures: dict[str, float]) -> list[str]:
    checks = {
        f"{part} memory grew by 5% or more": figures[f"{part}_megabytes_end"]
        >= 1.05 * figures[f"{part}_megabytes_warm"]
        for part in ("server", "lasting_workers", "total")
    } | {
        # asyncio and gRPC each add a pool thread when they are first pressed.
        "threads leaked": figures["threads_end"] > figures["threads_warm"] + 2,
        # The one more is the catalogue of clips, once it has outgrown its cache.
        "descriptors leaked": figures["descriptors_idle_after"]
        > figures["descriptors_idle_before"] + 1,
        "workers outlived their streams": figures["workers_left"],
        # A demuxer holds the newest frame back, so after a stall it lies in the outage's gap.
        "some video is unreported": figures["holes"]
        or figures["largest_shortfall_seconds"] > 1 / FPS,
        "some actions were never closed": figures["unclosed_actions"],
        "some clips are neither stored nor reported as lost": figures["clips_announced"]
        != figures["clips_stored"] + figures["clips_refused"],
        "a camera waited over 5 s": max(figures[name] for name in figures if "recovery" in name)
        > 5,
    }
    return [name for name, failed in checks.items() if failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24, help="stream time, over all streams")
    parser.add_argument("--streams", type=int, default=16)
    arguments = parser.parse_args()
    program = shutil.which("mediamtx") or sys.exit("mediamtx is not on the PATH.")
    with tempfile.TemporaryDirectory() as name, serving(Path(name)) as server:
        clip = write_video(Path(name) / "loop.ts", 60, FPS, keyframe_interval=KEYFRAME_INTERVAL)
        figures = soak(server, clip, arguments.streams, arguments.hours)
        with closing(MediaMtx(program, Path(name))) as mediamtx:
            figures["slowest_rtsp_recovery_seconds"] = max(rtsp_recoveries(server.client, mediamtx))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))
    sys.exit("; ".join(failures(figures)) or None)


if __name__ == "__main__":
    main()

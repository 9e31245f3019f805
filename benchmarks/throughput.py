"""The server beside the plain pipeline, on the same video: python -m benchmarks.throughput

Both take every core: the plain pipeline as one process for each, the server as it starts by
default but without clips, fed files over gRPC from this process.
Loading and a first short video are not timed.
The backbone is the real one; the head has the default size and random weights.
"""

import argparse
import json
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import av
import numpy as np
import torch

from benchmarks.plain_pipeline import PlainPipeline
from ontal_client import GAP, Client, Snippet, StreamConfig, video
from ontal_models.backbones.recipe import DEFAULT_BACKBONE, resolve_recipe
from ontal_models.devices import choose_device
from ontal_models.oat.shape import NetworkShape
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.model import Model
from ontal_models.registry.store import Registry

MODEL = "throughput"
FPS = 30
BIT_RATE = 4_000_000
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

# Analyses several copies of a video at once, and returns the number of snippets in all.
Contender = Callable[[Path], int]


def draw_video(path: Path, seconds: float, height: int) -> Path:
    """A textured scene that pans, with a block that crosses it, so every frame costs bits."""
    width, random = height * 16 // 9 // 2 * 2, np.random.default_rng(0)
    tiles = random.integers(40, 200, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    scene = tiles.repeat(8, axis=0).repeat(8, axis=1)[:height, :width]
    scene = scene + random.integers(0, 24, scene.shape, np.uint8)
    options = {"preset": "veryfast", "bf": "0", "g": str(2 * FPS)}
    with av.open(str(path), "w") as container:
        track = container.add_stream("libx264", FPS, options, width=width, height=height)
        track.bit_rate = BIT_RATE
        for index in range(round(seconds * FPS)):
            pixels = np.roll(scene, 3 * index, axis=1)
            left = 11 * index % width
            pixels[height // 3 : height * 2 // 3, left : left + height // 6] = 240
            container.mux(track.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(track.encode())
    return path


@cache
def _own_pipeline(home: Path, device: str) -> PlainPipeline:
    torch.set_num_threads(1)
    return PlainPipeline(Registry(home / "models").load(MODEL), device)


def _detect_plainly(home: Path, device: str, path: Path) -> int:
    return _own_pipeline(home, device).detect(path)


@contextmanager
def plain_pipeline(home: Path, device: str) -> Iterator[Contender]:
    with multiprocessing.get_context("spawn").Pool(CORES, _own_pipeline, (home, device)) as pool:
        detect = partial(_detect_plainly, home, device)
        yield lambda path: sum(pool.map(detect, [path] * CORES, chunksize=1))


@contextmanager
def server(home: Path, device: str, precision: str, streams: int) -> Iterator[Contender]:
    def push(path: Path, number: int) -> int:
        config = StreamConfig(id=f"stream {number}")
        outputs = list(client.push(config, video(path), snippets=True))
        if any(not isinstance(output, Snippet) and output.kind == GAP for output in outputs):
            sys.exit("The server skipped some video, so its time would flatter it.")
        return sum(isinstance(output, Snippet) for output in outputs)

    command = [sys.executable, "-m", "ontal", "serve", "--home", str(home), "--model", MODEL]
    command += ["--port", "0", "--no-clips", "--device", device, "--precision", precision]
    with (log := home / "server.log").open("w") as file:
        process = subprocess.Popen(command, stderr=file)
    try:
        while not (listening := re.search(r"Listening on (\S+)\n", log.read_text())):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        with Client(listening[1]) as client, ThreadPoolExecutor(streams) as threads:
            yield lambda path: sum(threads.map(partial(push, path), range(streams)))
    finally:
        process.terminate()
        process.wait()


def snippets_per_second(contender: Contender, path: Path, expected: int) -> float:
    started_at = time.perf_counter()
    count = contender(path)
    seconds = time.perf_counter() - started_at
    if count != expected:
        sys.exit(f"{count} snippets were analysed, not {expected}.")
    return count / seconds


def hardware(device: torch.device) -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    return f"{named[1] if named else platform.machine()}, {CORES} cores{gpu}"


def measure(home: Path, options: argparse.Namespace) -> dict[str, object]:
    compute, recipe = (
        choose_device(options.device, options.precision),
        resolve_recipe(options.xclip),
    )
    manifest = Manifest(name=MODEL, classes=("a", "b", "c"), recipe=recipe, network=NetworkShape())
    Registry(home / "models").publish(Model(manifest))
    warm_up = draw_video(home / "warm-up.mp4", 1, options.height)
    path = draw_video(home / "timed.mp4", options.seconds, options.height)
    each = round(options.seconds / recipe.stride_seconds)
    plain_rates, server_rates = [], []
    with (
        server(home, options.device, options.precision, options.streams) as served,
        plain_pipeline(home, options.device) as plain,
    ):
        served(warm_up)
        plain(warm_up)
        for number in range(options.rounds):  # in turns, so that a busy spell slows both
            print(f"Round {number + 1} of {options.rounds}", file=sys.stderr)
            plain_rates.append(snippets_per_second(plain, path, each * CORES))
            server_rates.append(snippets_per_second(served, path, each * options.streams))
    packages = ("ontal", "torch", "transformers", "av", "grpcio")
    return {
        "hardware": hardware(compute.device),
        "versions": ", ".join(
            [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in packages)]
        ),
        "video": f"{options.height}p{FPS} H.264, {options.seconds} s, "
        f"{path.stat().st_size * 8e-6 / options.seconds:.1f} Mbit/s",
        "backbone": f"{recipe.backbone}, stride {recipe.stride_seconds} s",
        "server": f"{compute}, {options.streams} streams",
        "plain_snippets_per_second": [round(rate, 2) for rate in plain_rates],
        "server_snippets_per_second": [round(rate, 2) for rate in server_rates],
        "server_times_real_time": round(median(server_rates) * recipe.stride_seconds, 2),
        "ratio_of_medians": round(median(server_rates) / median(plain_rates), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=8, help="the length of the video")
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--streams", type=int, default=2 * CORES, help="pushed at once")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--xclip", default=DEFAULT_BACKBONE, help="an X-CLIP name or folder")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", help="the server's")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Path(folder), options)
    lines = (f"{name:<28}{value}" for name, value in results.items())
    print(json.dumps(results) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

"""The server beside the plain pipeline, on the same video: python -m benchmarks.throughput

Both take every core: the plain pipeline as one process for each, the server as `ontal bench`
starts it, fed files over gRPC from this process. Loading and a first short video are not timed.
The head has the default size and random weights.

With --live, the server is judged as `ontal bench` does it: by the live streams that hold a latency
target with no gaps. The plain pipeline is still credited with all of its throughput, at any delay.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median

import torch

from benchmarks.plain_pipeline import PlainPipeline
from ontal.bench import machine, wording
from ontal.bench.benchmark import measure
from ontal.bench.feeds import video_feed
from ontal.bench.machine import CORES
from ontal.bench.plan import Plan
from ontal.bench.random_weights import NAME
from ontal.bench.scene import draw_video
from ontal.bench.target import Target, own_target
from ontal_client import GAP, Client, Snippet, StreamConfig, video
from ontal_models.recipe import DEFAULT_STRIDE_SECONDS as STRIDE_SECONDS
from ontal_models.registry.store import Registry

# Analyses several copies of a video at once, and returns the number of snippets in each.
Contender = Callable[[Path], list[int]]

say = partial(print, file=sys.stderr)


@cache
def _own_pipeline(home: Path, device: str) -> PlainPipeline:
    torch.set_num_threads(1)
    return PlainPipeline(Registry(home / "models").load(NAME), device)


def _detect_plainly(home: Path, device: str, path: Path) -> int:
    return _own_pipeline(home, device).detect(path)


@contextmanager
def plain_pipeline(home: Path, device: str) -> Iterator[Contender]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(CORES, context, _own_pipeline, (home, device)) as pool:
        yield lambda path: list(pool.map(partial(_detect_plainly, home, device), [path] * CORES))


@contextmanager
def pushing_files(target: Target, streams: int) -> Iterator[Contender]:
    def push(path: Path, number: int) -> int:
        config = StreamConfig(id=f"stream {number}")
        outputs = list(client.push(config, video(path), snippets=True))
        if any(not isinstance(output, Snippet) and output.kind == GAP for output in outputs):
            sys.exit("The server skipped some video, so its time would flatter it.")
        return sum(isinstance(output, Snippet) for output in outputs)

    with Client(target.own.address) as client, ThreadPoolExecutor(streams) as threads:
        yield lambda path: list(threads.map(partial(push, path), range(streams)))


def take_turns(
    contenders: list[Contender], warm_up: Path, path: Path, options: argparse.Namespace
) -> list[list[float]]:
    """Each one's snippets a second in each round. In turns, a busy spell slows them alike."""
    rates: list[list[float]] = [[] for _ in contenders]
    for contender in contenders:
        contender(warm_up)
    for number in range(options.rounds):
        say(f"Round {number + 1} of {options.rounds}")
        for contender, own in zip(contenders, rates, strict=True):
            started_at = time.perf_counter()
            counts = contender(path)
            own.append(round(sum(counts) / (time.perf_counter() - started_at), 2))
            if set(counts) != {round(options.seconds / STRIDE_SECONDS)}:
                sys.exit(f"The wrong numbers of snippets were analysed: {counts}.")
    return rates


def compare(home: Path, options: argparse.Namespace) -> dict[str, object]:
    plan = Plan(
        search_from=options.streams,
        target_ms=options.target_ms,
        random_weights=options.random_weights,
        settings={"device": options.device, "precision": options.precision},
    )
    warm_up = draw_video(home / "warm-up.mp4", 1, options.height)
    path = draw_video(home / "timed.mp4", options.seconds, options.height)
    with own_target(plan, home, say) as target:
        with (
            plain_pipeline(home, options.device) as plain,
            pushing_files(target, options.streams) as served,
        ):
            rates = take_turns([plain] if options.live else [plain, served], warm_up, path, options)
        feed = video_feed(path)
        report = measure(plan, target, feed, say) if options.live else None
    results: dict[str, object] = {
        "note": wording.TIMING_ONLY,
        "hardware": machine.hardware(target.gpu),
        "versions": machine.versions("transformers"),
        "video": f"{options.seconds} s of {feed.description}",
        "model": f"{target.random_weights}, stride {STRIDE_SECONDS} s",
        "server": target.description,
        "plain_snippets_per_second": rates[0],
    }
    plain_streams = median(rates[0]) * STRIDE_SECONDS
    if report:
        server_streams = report.most_streams
        results["server_trials"] = [wording.describe_trial(trial) for trial in report.trials]
        results["server_notes"] = [wording.headline(report), *wording.notes(report)]
    else:
        server_streams = median(rates[1]) * STRIDE_SECONDS
        results["server_snippets_per_second"] = rates[1]
    return results | {
        "plain_times_real_time": round(plain_streams, 2),
        "server_times_real_time": round(server_streams, 2),
        "ratio": round(server_streams / plain_streams, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=8, help="the length of the video")
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument(
        "--streams", type=int, default=2 * CORES, help="pushed at once, or the search's first"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--target-ms", type=float, default=Plan.target_ms, help="for --live")
    parser.add_argument("--random-weights", action="store_true", help="download no backbone")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", help="the server's")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = compare(Path(folder), options)
    lines = (f"{name:<28}{value}" for name, value in results.items())
    print(json.dumps(results) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

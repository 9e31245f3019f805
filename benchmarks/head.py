"""The head through the engine, beside the plain head: python -m benchmarks.head

Features go into the engine's lanes with no gRPC, and a step counts once its result is back, with
post-processing and checkpoints done. The weights are random, so this is timing only.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.plain_head import PlainHead
from ontal.bench import machine
from ontal.bench.random_weights import random_model
from ontal.engine.tracks import Track
from ontal.engine.work import Job, Outcome, Result
from ontal.pipeline import Pipeline, open_pipeline
from ontal.settings import ServerSettings
from ontal_models.oat.detections import StreamOptions
from ontal_models.registry.model import Model, write_model

WARM_UP_STEPS = 2


def plain_rate(model: Model, device: torch.device, features: np.ndarray, seconds: float) -> float:
    head, batch = PlainHead(model, device, len(features)), torch.from_numpy(features)
    for _ in range(WARM_UP_STEPS):
        head.step(batch)
    began, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        steps += len(head.step(batch))
    return steps / elapsed


async def engine_rate(pipeline: Pipeline, features: np.ndarray, seconds: float) -> float:
    """Each stream sends its next feature when the last is decided, as the plain head's do."""
    model = (await pipeline.models.choose("")).model
    warm, over = asyncio.Barrier(len(features) + 1), asyncio.Barrier(len(features) + 1)
    steps = 0

    async def stream(feature: np.ndarray) -> None:
        nonlocal steps
        results: asyncio.Queue[Result] = asyncio.Queue()

        async def step() -> None:
            await lane.add(feature, time.monotonic())
            result = await results.get()
            assert isinstance(result, Outcome) and isinstance(result.work, Job), "a step was lost"

        async with pipeline.engine.lane(
            Track(model, StreamOptions()), live=False, start_seconds=0, report=results.put_nowait
        ) as lane:
            for _ in range(WARM_UP_STEPS):
                await step()
            await warm.wait()
            until = time.perf_counter() + seconds
            while time.perf_counter() < until:
                await step()
                steps += 1
            await over.wait()

    async with asyncio.TaskGroup() as tasks:
        for feature in features:
            tasks.create_task(stream(feature))
        await warm.wait()
        began = time.perf_counter()
        await over.wait()
        return steps / (time.perf_counter() - began)


async def compare(folder: Path, options: argparse.Namespace) -> None:
    model = random_model(options.size)
    write_model(model, model.manifest, folder)
    settings = ServerSettings(model=str(folder), device=options.device, clips=False)
    async with open_pipeline(settings) as pipeline:
        device = pipeline.compute.device
        gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
        print(f"Timing only: a {options.size} head with random weights, on {pipeline.compute}.")
        print(machine.hardware(gpu), machine.versions())
        print("| Streams | Plain, steps/s | Engine, steps/s | Ratio | A batch, ms |")
        for streams in options.streams or ([1, 64, 512, 1024] if gpu else [1, 8, 32]):
            shape = streams, model.manifest.recipe.width
            features = np.random.default_rng(0).standard_normal(shape, np.float32)
            rounds = [
                (
                    await asyncio.to_thread(plain_rate, model, device, features, options.seconds),
                    await engine_rate(pipeline, features, options.seconds),
                )
                for _ in range(options.rounds)
            ]
            plain, engine = map(median, zip(*rounds, strict=True))
            figures = plain, engine, engine / plain, 1000 * streams / engine
            print("|", streams, "|", " | ".join(f"{each:.1f}" for each in figures), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=["small", "medium", "paper"], default="paper")
    parser.add_argument("--streams", type=int, nargs="+", help="the batch sizes to try")
    parser.add_argument("--seconds", type=float, default=2, help="of each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare(Path(folder), parser.parse_args()))


if __name__ == "__main__":
    main()

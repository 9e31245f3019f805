"""Spreads feature extraction over a Ray cluster. Only paths pass through Ray: each actor reads
its videos from shared storage, and writes straight into the shared cache."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util import ActorPool

from ontal.cluster.ray_session import Share
from ontal.settings import ComputeSettings
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop

RETRIES = 2


@dataclass(frozen=True)
class Order:
    recipe: FeatureRecipe
    crop: Crop | None
    compute: ComputeSettings
    cache: Path


@dataclass(frozen=True)
class Done:
    path: Path
    seconds: float = 0.0
    precision: str = ""  # part of the cache's key, so `train` must use the same
    problem: str = ""


class Extractor:
    def __init__(self, order: Order, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._order = order
        self._extractor: Any = None

    def extract(self, path: Path, witness: Path) -> Done:
        from ontal_models.backbones.extraction import FeatureExtractor
        from ontal_models.devices import choose_device

        order = self._order
        if not witness.exists():
            return Done(
                path, problem=f"A worker's machine does not share the folder {order.cache}."
            )
        try:
            compute = choose_device(order.compute.device, order.compute.precision)
            if self._extractor is None:
                self._extractor = FeatureExtractor(order.recipe, compute, order.cache, order.crop)
            return Done(path, self._extractor.extract(path).duration_seconds, compute.precision)
        except InputError as error:
            return Done(path, problem=str(error))


def extract_all(paths: Sequence[Path], order: Order, share: Share) -> Iterator[Done]:
    """As they finish. A video that fails, or crashes its actor, does not stop the others."""
    remote: Any = ray.remote(Extractor)
    remote = remote.options(max_restarts=-1, max_task_retries=RETRIES, **share.options())
    pool = ActorPool([remote.remote(order, share.environment) for _ in paths[: share.count]])
    order.cache.mkdir(parents=True, exist_ok=True)
    left = set(paths)
    with tempfile.NamedTemporaryFile(dir=order.cache, prefix=".shared-") as witness:
        # The longest first, so that no actor is left alone with it at the end.
        for path in sorted(paths, key=lambda path: -path.stat().st_size):
            pool.submit(lambda actor, path: actor.extract.remote(path, Path(witness.name)), path)
        while pool.has_next():
            try:
                done = pool.get_next_unordered()
            except RayError:
                continue
            left.remove(done.path)
            yield done
    for path in sorted(left):
        yield Done(path, problem=f"{path} crashed the worker that was reading it.")

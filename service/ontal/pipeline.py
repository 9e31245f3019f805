"""The parts that all streams share, started and stopped together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from ontal.engine.engine import Engine
from ontal.engine.models import ModelPool
from ontal.events.subscriptions import Subscriptions
from ontal.ingest.workers import Workers
from ontal.metrics import Metrics
from ontal.settings import ServerSettings, home
from ontal_models.devices import Compute, choose_device
from ontal_models.registry.store import Registry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipeline:
    settings: ServerSettings
    compute: Compute
    workers: Workers
    models: ModelPool
    engine: Engine
    subscriptions: Subscriptions
    metrics: Metrics


@asynccontextmanager
async def open_pipeline(settings: ServerSettings) -> AsyncIterator[Pipeline]:
    compute = choose_device(settings.device, settings.precision)
    log.info("Running on %s.", compute)
    metrics, subscriptions = Metrics(), Subscriptions()
    metrics.compute.info({"device": str(compute.device), "precision": compute.precision})
    metrics.subscribers.set_function(lambda: len(subscriptions))
    with ThreadPoolExecutor(1, "ontal-device") as device_thread, closing(Workers()) as workers:
        models = ModelPool(Registry(home() / "models"), compute, device_thread)
        if settings.model:
            await models.set_default(settings.model)
        engine = Engine(settings, metrics, device_thread)
        running = asyncio.create_task(engine.run())
        try:
            yield Pipeline(settings, compute, workers, models, engine, subscriptions, metrics)
        finally:
            running.cancel()

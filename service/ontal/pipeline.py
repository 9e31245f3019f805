"""The parts that all streams share, started and stopped together."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass

from ontal.clips.service import Clips, open_clips
from ontal.engine.engine import Engine
from ontal.engine.models import ModelPool
from ontal.events.journal import Journal
from ontal.events.leases import Leases
from ontal.events.log import EventLog
from ontal.events.retention import Retention
from ontal.events.stores.interface import Store
from ontal.events.stores.opening import open_store
from ontal.events.subscriptions import Subscriptions
from ontal.health import Health
from ontal.metrics import Metrics
from ontal.registry import open_registry
from ontal.settings import ServerSettings
from ontal.workers.load import DecoderLoad
from ontal.workers.pool import Workers
from ontal_models.cores import usable_cores
from ontal_models.devices import Compute, choose_device
from ontal_models.errors import InputError
from ontal_models.prompts.actions import MODEL_OR_ACTIONS, split_actions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipeline:
    settings: ServerSettings
    worker: str  # this server's name among those that share the store
    compute: Compute
    workers: Workers
    decoder_load: DecoderLoad
    models: ModelPool
    engine: Engine
    store: Store
    log: EventLog
    leases: Leases
    journal: Journal
    subscriptions: Subscriptions
    clips: Clips
    metrics: Metrics
    health: Health

    @property
    def store_problem(self) -> str:
        return self.journal.problem or self.leases.problem


@asynccontextmanager
async def open_pipeline(settings: ServerSettings) -> AsyncIterator[Pipeline]:
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings.store, settings.sqlite_sync))
        compute, metrics = choose_device(settings.device, settings.precision), Metrics()
        log.info("Running on %s.", compute)
        device_thread = stack.enter_context(ThreadPoolExecutor(1, "ontal-device"))
        workers = stack.enter_context(closing(Workers(preload="ontal.ingest.worker_jobs")))
        models = ModelPool(open_registry(), compute, device_thread, settings.skip_still)
        if settings.model and settings.actions:
            raise InputError(MODEL_OR_ACTIONS)
        if settings.model:
            await models.set_default(settings.model)
        elif settings.actions:
            await models.set_default_actions(split_actions(settings.actions))
        journal = Journal(store, settings.store_buffer, metrics)
        worker = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        pipeline: Pipeline = Pipeline(
            settings=settings,
            worker=worker,
            compute=compute,
            workers=workers,
            decoder_load=DecoderLoad(
                0 if compute.cuda_index is None else settings.nvdec_streams, usable_cores()
            ),
            models=models,
            engine=Engine(settings, metrics, journal, device_thread),
            store=store,
            log=EventLog(store),
            leases=Leases(store, settings.lease_seconds),
            journal=journal,
            subscriptions=Subscriptions(),
            clips=await stack.enter_async_context(
                open_clips(settings, workers, metrics.registry, store, worker)
            ),
            metrics=metrics,
            health=Health(lambda: pipeline.store_problem),
        )
        metrics.compute.info({"device": str(compute.device), "precision": compute.precision})
        metrics.ready.set_function(lambda: not pipeline.health.why_not_ready())
        metrics.max_streams.set(settings.max_streams)
        metrics.subscribers.set_function(lambda: len(pipeline.subscriptions))
        metrics.store_up.set_function(lambda: not pipeline.store_problem)
        metrics.store_waiting.set_function(lambda: journal.waiting)
        for loop in (
            pipeline.engine.run(),
            journal.run(),
            pipeline.leases.keep_renewing(),
            Retention(store, settings.retention_days, settings.retention_events).keep_trimming(),
        ):
            task = asyncio.create_task(loop)
            pipeline.health.watch(task)
            stack.push_async_callback(_stop, task)
        yield pipeline


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])

"""Streams recordings through a server, or through the same engine in this process."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import grpc

from ontal.cli.connecting import explain, make_client
from ontal.cli.detecting.report import Report
from ontal.cli.detecting.sources import Source
from ontal.settings import ComputeSettings, ConnectionSettings, ServerSettings
from ontal_client import AsyncClient, OntalError
from ontal_client.async_client import AsyncPush
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

StartPush = Callable[..., AsyncPush]


@dataclass(frozen=True)
class Plan:
    model: str
    config: pb.StreamConfig
    real_speed: bool
    parallel: int


def detect_streaming(
    sources: list[Source],
    plan: Plan,
    connection: ConnectionSettings,
    compute: ComputeSettings,
    report: Report,
) -> None:
    async def run() -> None:
        most_streams = plan.parallel + sum(isinstance(each.location, str) for each in sources)
        async with (
            _remote(plan, connection) if connection.server else _local(plan, compute, most_streams)
        ) as start_push:
            await _Detection(plan, start_push, report, audio=bool(connection.server)).run(sources)

    try:
        asyncio.run(run())
    except OntalError as error:
        raise explain(error, connection) from None


@asynccontextmanager
async def _remote(plan: Plan, connection: ConnectionSettings) -> AsyncIterator[StartPush]:
    plan.config.model = plan.model
    async with make_client(AsyncClient, connection) as client:
        yield client.push


@asynccontextmanager
async def _local(plan: Plan, compute: ComputeSettings, streams: int) -> AsyncIterator[StartPush]:
    from ontal.ingest.push import Push
    from ontal.ingest.streams import open_streams

    settings = ServerSettings(
        compute.device,
        compute.precision,
        model=plan.model,
        max_streams=streams,
        idle_seconds=1e9,
        retention_events=1,
    )
    async with open_streams(settings) as opened:
        yield lambda config, inputs, **fields: AsyncPush(
            partial(Push, opened), pb.PushOpen(config=config, **fields), inputs
        )


class _Detection:
    def __init__(self, plan: Plan, start_push: StartPush, report: Report, audio: bool) -> None:
        self._audio = audio  # for a server's clips
        self._plan, self._start_push, self._report = plan, start_push, report
        self._turns = asyncio.Semaphore(plan.parallel)
        self._stopping = False
        self._fatal: Exception | None = None
        self._file_tasks: set[asyncio.Task[Any]] = set()

    async def run(self, sources: list[Source]) -> None:
        loop = asyncio.get_running_loop()
        previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(self._stop))
        try:
            await asyncio.gather(*map(self._take_turn, sources))
        finally:
            signal.signal(signal.SIGINT, previous)
        if self._fatal:
            raise self._fatal

    def _stop(self) -> None:
        """Ctrl-C ends live inputs, which closes their actions. Files are far ahead, and are cut."""
        self._stopping = True
        for task in self._file_tasks:
            task.cancel()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    async def _take_turn(self, source: Source) -> None:
        if isinstance(source.location, str):  # a camera would never give its turn back
            return await self._detect(source)
        async with self._turns:
            return None if self._stopping else await self._detect(source)

    async def _detect(self, source: Source) -> None:
        config, push = pb.StreamConfig(), None
        config.CopyFrom(self._plan.config)
        config.id, task = source.stream_id, asyncio.current_task()
        assert task
        self._file_tasks.add(task)
        try:
            requests, live = await asyncio.to_thread(
                source.open, self._plan.real_speed, self._audio
            )
            if live:
                self._file_tasks.remove(task)
                requests = takewhile(lambda _: not self._stopping, requests)
            push = self._start_push(config, requests, live=live, snippets=True)
            async for message in push:
                assert push.opened
                own = isinstance(message, pb.Event) and message.label in config.class_thresholds
                self._report.take(source, message, 0 if own else push.opened.model.threshold)
        except asyncio.CancelledError:
            if not self._stopping:
                raise
            self._report.fail(source, InputError("It was interrupted."))
        except (InputError, OntalError) as error:
            id_is_taken = getattr(error, "code", None) == grpc.StatusCode.ALREADY_EXISTS
            if push and not push.opened and not id_is_taken:  # every source would be refused
                self._stopping, self._fatal = True, error
            else:
                self._report.fail(source, error)
        else:
            self._report.finish(source)
        finally:
            self._file_tasks.discard(task)

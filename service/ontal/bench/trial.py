"""Holds a number of streams open for a while, and sums up what they saw."""

import math
import multiprocessing
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import grpc
import numpy as np

from ontal.bench.machine import CORES
from ontal.bench.own_server import OwnServer
from ontal.bench.results import Percentiles, Trial
from ontal.bench.sender import CLOSING_SECONDS, COLUMNS, STAGES, Load, Tally, run_sender
from ontal_client import OntalError
from ontal_models.errors import InputError

# What one process sends and receives with a fifth of a core or so.
MESSAGES_PER_SENDER = 2000
BYTES_PER_SENDER = 200e6
OPENING_SECONDS = 120.0
START_DELAY_SECONDS = 0.1
TIMELINE_POINTS = 50
# Past capacity, a server refuses a stream, or closes one that it has not heard from.
PAST_CAPACITY = (grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED)


def run_trial(
    load: Load, streams: int, target_ms: float, server: OwnServer | None, senders: int | None = None
) -> Trial:
    """Raises OntalError if a push fails for another reason than the load."""
    senders = min(streams, senders or _senders_for(load, streams))
    trial = Trial(streams=streams, target_ms=target_ms, senders=senders)
    with _start_senders(load, streams, senders) as pipes:
        trial.refusal = _refusal([_receive(pipe, OPENING_SECONDS) for pipe in pipes])
        if trial.refusal:
            return trial
        start_at = time.monotonic() + START_DELAY_SECONDS
        for pipe in pipes:
            pipe.send(start_at)
        time.sleep(START_DELAY_SECONDS + load.warm_up_seconds)
        cpu_seconds, began_at = server.cpu_seconds() if server else 0, time.monotonic()
        wait = load.seconds + load.patience_seconds + OPENING_SECONDS
        tallies: list[Tally] = [_receive(pipe, wait) for pipe in pipes]
        trial.refusal = _refusal([tally.failure for tally in tallies])
        if server:  # only now, since reading a process's memory map holds it up
            trial.server = server.usage(cpu_seconds, began_at)
    _sum_up(trial, tallies, load.seconds)
    return trial


def _senders_for(load: Load, streams: int) -> int:
    feed = load.feed
    messages = streams * (feed.rate + 1 / load.stride_seconds)
    size = streams * sum(message.ByteSize() for message in feed.messages) / feed.period
    wanted = math.ceil(max(messages / MESSAGES_PER_SENDER, size / BYTES_PER_SENDER))
    return min(wanted, max(1, CORES // 2))


@contextmanager
def _start_senders(load: Load, streams: int, count: int) -> Iterator[list[Connection]]:
    context, name = multiprocessing.get_context("spawn"), f"bench-{secrets.token_hex(3)}"
    pipes, processes = [], []
    try:
        for first in range(count):
            ours, theirs = context.Pipe()
            ids = {number: f"{name}-{number}" for number in range(first, streams, count)}
            with theirs:
                process = context.Process(target=run_sender, args=(theirs, load, ids))
                process.start()
            pipes.append(ours)
            processes.append(process)
        yield pipes
        for pipe in pipes:
            with suppress(ConnectionError):
                pipe.send(None)
        for process in processes:  # so that the next trial finds the server idle
            process.join(2 * CLOSING_SECONDS)
    finally:
        for process in processes:
            process.kill()
            process.join()


def _receive(pipe: Connection, seconds: float) -> Any:
    if not pipe.poll(seconds):
        raise InputError(f"The server did not answer within {seconds:.0f} s.")
    try:
        return pipe.recv()
    except EOFError:
        raise InputError("A process of the load generator died.") from None


def _refusal(failures: list[Any]) -> str:
    for code, message in filter(None, failures):
        if code not in PAST_CAPACITY:
            raise OntalError(code, message)
    return next((message for _, message in filter(None, failures)), "")


def _sum_up(trial: Trial, tallies: list[Tally], seconds: float) -> None:
    rows = np.concatenate([tally.timings for tally in tallies]).reshape(-1, len(COLUMNS))
    column = dict(zip(COLUMNS, rows.T, strict=True))
    trial.decisions = len(rows)
    trial.missed = sum(tally.expected for tally in tallies) - len(rows)
    events = sum(tally.events for tally in tallies)
    trial.events_per_stream_minute = round(60 * events / seconds / trial.streams, 1)
    trial.generator_late_ms = max(Percentiles.of(tally.lateness).p99 for tally in tallies)
    if not len(rows):
        return
    trial.latency_ms = Percentiles.of(column["total"])
    trial.stages_ms = {stage: Percentiles.of(column[stage]) for stage in STAGES}
    step = seconds / TIMELINE_POINTS
    places = (column["due"] // step).clip(0, TIMELINE_POINTS - 1)
    trial.timeline_ms = [
        (round(place * step, 3), Percentiles.of(column["total"][places == place]))
        for place in np.unique(places).tolist()
    ]

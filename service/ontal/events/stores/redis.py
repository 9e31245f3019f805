"""The store that servers share. Its logic is in redis.lua."""

import asyncio
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any, Self

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError

from ontal.errors import NotReady, StoreDown
from ontal.events.cursors import PER_MILLISECOND, format_cursor, parse_cursor
from ontal.events.filters import Index
from ontal.events.stores.interface import (
    FORMAT_VERSION,
    RELEASED_CHECKPOINT_SECONDS,
    Commit,
    Lease,
    LeaseState,
    Revision,
    Scan,
    Standing,
    Store,
)
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

LOG_KEY = "ontal:log"
TIMEOUT_SECONDS = 2.0
BLOCK_MILLISECONDS = 900
SAFE_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class RedisStore(Store):
    """Readers have connections of their own, so that events never queue behind searches."""

    def __init__(self, url: str) -> None:
        self._writer, self._reader = _connect(url), _connect(url)
        self._script = self._writer.register_script((files(__package__) / "redis.lua").read_text())
        self._head = 0
        self._blocking: asyncio.Task[None] | None = None

    @classmethod
    async def connect(cls, url: str) -> Self:
        try:
            store = cls(url)
            try:
                await store._check()
            except BaseException:
                await store.close()
                raise
        except InputError:
            raise
        except (ValueError, TypeError):  # their words might quote the password
            raise InputError("The store's Redis URL has a wrong port or option.") from None
        return store

    async def commit(self, commits: Sequence[Commit]) -> list[int | None]:
        arguments = [argument for commit in commits for argument in _commit_arguments(commit)]
        return [at and parse_cursor(at.decode()) for at in await self._write("commit", *arguments)]

    async def scan(
        self, after: int, limit: int, index: Index | None = None, *, backwards: bool = False
    ) -> Scan:
        key = "ontal:{}:{}".format(*index) if index else LOG_KEY
        places, data, floor, head = await self._read(
            "scan", format_cursor(after), limit, key, int(backwards)
        )
        rows, end = [], 0
        for place in places.split():
            millisecond, count, size = map(int, place.split(b"-"))
            rows.append((millisecond * PER_MILLISECOND + count, data[end : (end := end + size)]))
        self._head = parse_cursor(head.decode())
        return Scan(rows, parse_cursor(floor.decode()), self._head)

    async def wait(self, after: int) -> None:
        if self._head <= after:
            if self._blocking is None or self._blocking.done():  # one read serves all who wait
                self._blocking = asyncio.create_task(self._block())
            await asyncio.wait([self._blocking])

    async def trim(self, before: int, keep: int, limit: int) -> int:
        return await self._write("trim", format_cursor(before), keep, limit)

    async def count_notices(self) -> int:
        return await self._read("count_notices")

    async def revise(self, revisions: Sequence[Revision]) -> None:
        rows = ((format_cursor(each.position), each.old, each.new or b"") for each in revisions)
        await self._write("revise", *(part for row in rows for part in row))

    async def checkpoint(self, name: str) -> bytes | None:
        return await self._read("checkpoint", name)

    async def acquire(self, name: str, seconds: float, *, force: bool = False) -> Lease | None:
        fence = await self._write("acquire", name, round(seconds * 1000), int(force))
        return fence and Lease(name, int(fence))

    async def renew(self, notes: Mapping[Lease, bytes], seconds: float) -> list[Standing]:
        rows = (part for lease, note in notes.items() for part in (lease.name, lease.fence, note))
        return [each.decode() for each in await self._write("renew", round(seconds * 1000), *rows)]

    async def release(self, lease: Lease) -> None:
        await self._write("release", lease.name, lease.fence, RELEASED_CHECKPOINT_SECONDS)

    async def recall(self, name: str) -> None:
        await self._write("recall", name)

    async def leases(self) -> list[LeaseState]:
        states = await self._read("leases")
        return [LeaseState(name.decode(), left / 1000, note) for name, left, note in states]

    async def put(
        self, table: str, key: str, value: bytes, *, lease: Lease | None = None, new: bool = False
    ) -> bool:
        fence = (lease.name, lease.fence) if lease else ()
        return bool(await self._write("put", table, key, value, int(new), *fence))

    async def records(self, table: str) -> dict[str, bytes]:
        flat = await self._read("records", table)
        return {key.decode(): value for key, value in zip(flat[::2], flat[1::2], strict=True)}

    async def delete(self, table: str, key: str) -> bool:
        return bool(await self._write("delete", table, key))

    async def close(self) -> None:
        if self._blocking:
            self._blocking.cancel()
            await asyncio.wait([self._blocking])
        await self._writer.aclose()
        await self._reader.aclose()

    async def _check(self) -> None:
        if (version := int(await self._read("version"))) != FORMAT_VERSION:
            age = "A newer" if version > FORMAT_VERSION else "An older"
            raise NotReady(f"{age} version of ontal wrote the events in this Redis.")
        with suppress(RedisError):  # hosted services often forbid CONFIG
            for name, safe in SAFE_SETTINGS.items():
                if (value := (await self._reader.config_get(name)).get(name, safe)) != safe:
                    log.warning(
                        "Redis may lose stored events: %s is %s, not %s.", name, value, safe
                    )

    async def _block(self) -> None:
        with suppress(RedisError, OSError):  # the next scan reports it
            await self._reader.xread({LOG_KEY: format_cursor(self._head)}, 1, BLOCK_MILLISECONDS)

    async def _read(self, operation: str, *arguments: Any) -> Any:
        return await self._run(self._reader, operation, arguments)

    async def _write(self, operation: str, *arguments: Any) -> Any:
        return await self._run(self._writer, operation, arguments)

    async def _run(self, client: Redis, operation: str, arguments: Sequence[Any]) -> Any:
        try:
            return await self._script(args=[operation, FORMAT_VERSION, *arguments], client=client)
        except (RedisError, OSError) as error:
            raise StoreDown(f"The event store is down: {str(error).rstrip('.')}.") from None


def _connect(url: str) -> Redis:
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=16,
        timeout=5 * TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        protocol=2,
    )
    return Redis.from_pool(pool)


def _commit_arguments(commit: Commit) -> Iterator[str | int | bytes]:
    yield from (commit.lease.name, commit.lease.fence, commit.serial, commit.checkpoint)
    yield len(commit.events)
    for event in commit.events:
        yield from (event.stream, event.label, event.SerializeToString(), _public_fields(event))


def _public_fields(event: pb.Event) -> str:
    """Names and values as text, for programs that read the stream `ontal:events`."""
    fields = to_dict(event)
    del fields["cursor"], fields["store_time"]  # the entry's id says both
    flat: list[str] = []
    for name, value in fields.items():
        flat += name, str(value).lower() if isinstance(value, bool) else _text(value)
    return json.dumps(flat)


def _text(value: object) -> str:
    return "" if value is None else str(value)

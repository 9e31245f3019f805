"""Opens the store that a setting names."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ontal.events.stores.interface import Store
from ontal.events.stores.sqlite import SqliteStore
from ontal.settings import REDIS_SCHEMES
from ontal_models.errors import InputError


@asynccontextmanager
async def open_store(url: str | None, sqlite_sync: bool = False) -> AsyncIterator[Store]:
    """A Redis URL, or a SQLite file as a path or sqlite:///PATH. None keeps all in memory."""
    store: Store
    if url and url.startswith(REDIS_SCHEMES):
        from ontal.events.stores.redis import RedisStore

        store = await RedisStore.connect(url)
    elif url and "://" in (url := url.removeprefix("sqlite://")):
        raise InputError("A store is a redis://, rediss:// or unix:// URL, or a SQLite file.")
    else:
        store = SqliteStore(Path(url).expanduser() if url else None, sqlite_sync)
    try:
        yield store
    finally:
        await store.close()

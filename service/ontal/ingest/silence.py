"""Notices a sender that has gone silent."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

Value = TypeVar("Value")


class SilenceLimit:
    """A timeout for one read after another. It keeps one timer, where setting and cancelling a
    timer for each message would be among the event loop's largest costs."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._read: tuple[asyncio.Timeout, float] | None = None  # under way, and since when
        self._is_watching = False

    async def wait_for(self, read: Awaitable[Value]) -> Value:
        """Raises TimeoutError."""
        async with asyncio.timeout(None) as timeout:
            self._read = timeout, time.monotonic()
            if not self._is_watching:
                self._watch()
            try:
                return await read
            finally:
                self._read = None

    def _watch(self) -> None:
        self._is_watching = False
        if self._read:
            (timeout, since), loop = self._read, asyncio.get_running_loop()
            if (left := since + self._seconds - time.monotonic()) > 0:
                self._is_watching = True
                loop.call_later(left, self._watch)
            else:
                timeout.reschedule(loop.time())

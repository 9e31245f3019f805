"""A queue between one writer and one reader that can end, with or without an error."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    def __init__(self) -> None:
        self.items: deque[Item] = deque()
        self.ended = False
        self.error: Exception | None = None
        self._changed = asyncio.Event()

    def put(self, item: Item) -> None:
        if not self.ended:
            self.items.append(item)
            self._changed.set()

    def take(self) -> Item:
        self._changed.set()
        return self.items.popleft()

    def end(self, error: Exception | None = None) -> None:
        """The reader still gets what is waiting, and then the error."""
        if not self.ended:
            self.ended, self.error = True, error
            self._changed.set()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for the condition, or for the end."""
        while not (self.ended or condition()):
            self._changed.clear()
            await self._changed.wait()

    async def has_more(self) -> bool:
        await self.until(lambda: self.items)
        return bool(self.items)

    async def __aiter__(self) -> AsyncIterator[Item]:
        while await self.has_more():
            yield self.take()
        if self.error:
            raise self.error

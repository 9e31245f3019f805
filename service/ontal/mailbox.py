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
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}

    def put(self, item: Item) -> None:
        if not self.ended:
            self.items.append(item)
            self._wake()

    def take(self) -> Item:
        item = self.items.popleft()
        self._wake()
        return item

    def end(self, error: Exception | None = None) -> None:
        """The reader still gets what is waiting, and then the error."""
        if not self.ended:
            self.ended, self.error = True, error
            self._wake()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for the end, or for the condition, which is tested at each `put` and `take`."""
        while not (self.ended or condition()):
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = condition
            try:
                await waiter
            finally:
                del self._waiters[waiter]

    async def has_more(self) -> bool:
        await self.until(self.items.__len__)
        return bool(self.items)

    async def __aiter__(self) -> AsyncIterator[Item]:
        while await self.has_more():
            yield self.take()
        if self.error:
            raise self.error

    def _wake(self) -> None:
        """Waking a task costs far more than testing its condition here."""
        for waiter, condition in self._waiters.items():
            if not waiter.done() and (self.ended or condition()):
                waiter.set_result(None)

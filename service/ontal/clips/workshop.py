"""Where the slow work on clips is done: codecs in worker processes, and storage in threads."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ontal.clips import jobs
from ontal.clips.folder import describe
from ontal.clips.footage import Footage
from ontal.errors import NotFound, NotReady
from ontal.workers.pool import Workers
from ontal_models.errors import InputError

Result = TypeVar("Result")

AT_ONCE = 4


class Workshop:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        # Of their own, so that a hung mount holds up nothing else and viewers hold up no cut.
        self._writers = ThreadPoolExecutor(AT_ONCE, "ontal-clip-writer")
        self._readers = ThreadPoolExecutor(AT_ONCE, "ontal-clip-reader")

    async def read(self, call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._readers, call, *arguments)
        except FileNotFoundError:
            raise NotFound("The clip has been deleted.") from None
        except Exception as error:
            raise NotReady(f"The clips' storage cannot be read ({describe(error)}).") from None

    async def write(self, call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._writers, call, *arguments)
        except InputError:
            raise
        except Exception as error:
            raise NotReady(f"The clips' storage cannot be written ({describe(error)}).") from None

    async def run(
        self, job: Callable[..., object], *arguments: object, groups: Sequence[Footage] = ()
    ) -> Any:
        async with self._workers.run(jobs.run_job, job, *arguments) as worker:
            for group in groups:
                await worker.send(group)
                await asyncio.sleep(0)  # a group at a time, between the other streams' work
            await worker.send(None)
            return await worker.receive()

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(wait=False, cancel_futures=True)

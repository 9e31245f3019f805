"""The server's side of the worker processes."""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from ontal.workers.link import HEADER, pack
from ontal_models.errors import InputError

READ_BUFFER_BYTES = 1 << 20


class WorkerDied(InputError):
    def __init__(self) -> None:
        super().__init__("The video crashed the process that was reading it.")


class Worker:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, message: object) -> None:
        self._writer.write(pack(message))
        try:
            await self._writer.drain()
        except ConnectionError:
            raise WorkerDied from None

    def send_last(self, message: object) -> None:
        """Without waiting for the worker to read."""
        if not self._writer.is_closing():
            self._writer.write(pack(message))

    async def receive(self) -> Any:
        """The worker's next message. If that is an InputError, it is raised."""
        try:
            [size] = HEADER.unpack(await self._reader.readexactly(HEADER.size))
            message = pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise WorkerDied from None
        if isinstance(message, InputError):
            raise message
        return message


class Workers:
    def __init__(self, preload: str) -> None:
        """`preload` names the module of the usual jobs, which all workers then share."""
        self._preload = preload
        self._start_host()

    @asynccontextmanager
    async def run(self, job: Callable[..., None], *arguments: object) -> AsyncIterator[Worker]:
        """Call `job(link, *arguments)` in a new process, which ends with the block."""
        if self._host.poll() is not None:
            self._control.close()
            self._start_host()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"!"], [theirs.fileno()])
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=READ_BUFFER_BYTES)
        try:
            worker = Worker(reader, writer)
            await worker.send((job, arguments))
            yield worker
        finally:
            writer.transport.abort()

    def close(self) -> None:
        self._control.close()
        self._host.kill()
        self._host.wait()

    def _start_host(self) -> None:
        self._control, theirs = socket.socketpair()
        # Workers parse untrusted bytes and need no tokens. BLAS threads would not survive a fork.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ONTAL_")}
        with theirs:
            self._host = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "ontal.workers.host",
                    str(theirs.fileno()),
                    self._preload,
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the server, which drains first
            )

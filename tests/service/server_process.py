"""`ontal serve` in a process that can be killed. It is forked from one that has imported torch
already, which saves seconds on every start."""

import multiprocessing
import os
import re
import signal

from tests.service.live_sources import free_ports
from tests.service.waiting import wait_for

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["ontal.server", "ontal.cli.main", "redis.asyncio", __name__])


def _serve(log, arguments):
    from ontal.cli.main import app

    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    app(["serve", *arguments])


class ServerProcess:
    """It comes back at the same address each time that it is started."""

    def __init__(self, home, store, **settings):
        [port] = free_ports(1)
        self.address, self._log, self._starts = f"127.0.0.1:{port}", home / f"{port}.log", 0
        defaults = {"model": "tiny", "device": "cpu", "precision": "fp32", "max_lag_seconds": 30}
        settings = defaults | {"home": home, "store": store, "port": port} | settings
        self._arguments = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
        self._log.touch()
        self.start()

    def start(self):
        self._process = _CONTEXT.Process(target=_serve, args=[self._log, self._arguments])
        self._process.start()
        self._starts += 1
        wait_for(lambda: self._listened() == self._starts or not self._process.is_alive())
        assert self._process.is_alive(), self.log()

    def log(self):
        return self._log.read_text()

    def freeze(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def wake(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.join()

    def close(self):
        self.kill()
        assert "Traceback" not in self.log(), self.log()

    def _listened(self):
        return len(re.findall("^Listening on", self.log(), re.MULTILINE))

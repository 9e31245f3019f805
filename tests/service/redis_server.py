"""A real redis-server on loopback, with the settings that docs/events.md asks for."""

import shutil
import subprocess
from contextlib import suppress

import redis

from tests.conftest import missing
from tests.service.live_sources import free_ports
from tests.service.waiting import wait_for


class RedisServer:
    def __init__(self, folder, *settings):
        folder.mkdir(exist_ok=True)
        [self.port] = free_ports(1)
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [
            shutil.which("redis-server") or missing("redis-server"),
            *("--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder, "--save", ""),
            *("--appendonly", "yes", "--appendfsync", "always", *settings),
        ]
        self.start()

    def connect(self):
        return redis.Redis.from_url(self.url, decode_responses=True)

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_for(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    close = stop

    def _answers(self):
        with suppress(redis.ConnectionError), self.connect() as client:
            return client.ping()
        return False

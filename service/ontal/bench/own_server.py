"""A real `ontal serve` in a home of its own, and what it takes of the machine."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ontal.bench.results import Usage
from ontal_client import Client
from ontal_models.errors import InputError

# The bench finds the limit, and leaves the usual ports to a server that may be running.
DEFAULTS = {"port": "0", "http_port": "0", "max_streams": "100000", "clips": "false"}
POLL_SECONDS = 0.02
STOP_SECONDS = 20


@dataclass(frozen=True)
class OwnServer:
    address: str
    start_seconds: float
    process: psutil.Process
    cuda_index: int | None

    def cpu_seconds(self) -> float:
        return sum(sum(each["cpu_times"][:2]) for each in self._read("cpu_times"))

    def usage(self, cpu_seconds: float, since: float) -> Usage:
        """`cpu_seconds` is what that method gave at the monotonic time `since`."""
        cores = (self.cpu_seconds() - cpu_seconds) / (time.monotonic() - since)
        # PSS shares a page among the processes that map it. Where there is none, USS leaves it out.
        memories = [each["memory_full_info"] for each in self._read("memory_full_info")]
        with Client(self.address) as client:
            decoders = Counter(each.decoder for each in client.list_streams() if each.decoder)
        return Usage(
            cores=round(cores, 2),
            host_megabytes=round(sum(getattr(each, "pss", each.uss) for each in memories) / 1e6, 1),
            gpu_megabytes=self._gpu_megabytes(),
            decoders=decoders,
        )

    def _read(self, attribute: str) -> Iterator[dict]:
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if (found := process.as_dict([attribute]))[attribute]:
                    yield found

    def _gpu_megabytes(self) -> float | None:
        """Of the whole device, since a container hides which process holds what."""
        if self.cuda_index is None:
            return None
        import torch

        free, total = torch.cuda.mem_get_info(self.cuda_index)
        return round((total - free) / 1e6, 1)


@contextmanager
def own_server(
    home: Path, settings: Mapping[str, str], cuda_index: int | None
) -> Iterator[OwnServer]:
    """None of the user's settings apply: their store, cameras and receivers must see nothing."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ONTAL_")}
    for key, value in {**DEFAULTS, **settings, "home": str(home)}.items():
        environment[f"ONTAL_{key.upper()}"] = value
    command, started_at = [sys.executable, "-P", "-m", "ontal", "serve"], time.monotonic()
    with (log := home / "server.log").open("w") as file:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        while not (listening := re.search(r"Listening on (\S+)\n", log.read_text())):
            if process.poll() is not None:
                raise InputError(f"The server did not start: {_last_words(log.read_text())}")
            time.sleep(POLL_SECONDS)
        seconds = round(time.monotonic() - started_at, 2)
        yield OwnServer(listening[1], seconds, psutil.Process(process.pid), cuda_index)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()


def _last_words(log: str) -> str:
    """Its own one-sentence error, a usage error from its box, or the end of a traceback."""
    boxed = " ".join(re.findall(r"^│ (.*?) *│$", log, re.MULTILINE))
    return boxed or log.strip().rpartition("\n")[2].removeprefix("Error: ") or "it said nothing."

"""How many of a CPU's threads the device thread computes with."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Executor

import torch

from ontal.engine.runner import Entry
from ontal.engine.work import Job
from ontal_models.backbones.cpu_teams import usable_threads, use_threads
from ontal_models.video.snippets import Snippet

MOST_LIGHT_ROWS = 64
# A change costs torch its prepared kernels, so it must be rare.
SETTLING_SECONDS = 1.0


class ComputeThreads:
    """A small head's products are over before a second thread has woken, and that thread then
    spins on the core that the event loop needs. So a run of light batches gets only one."""

    def __init__(self, device_thread: Executor) -> None:
        self._device_thread = device_thread
        self._count = torch.get_num_threads()
        self._all = usable_threads()
        self._heavy_at = time.monotonic()

    async def fit(self, batch: Sequence[Entry]) -> None:
        if len(batch) > MOST_LIGHT_ROWS or any(map(_is_heavy, batch)):
            self._heavy_at = time.monotonic()
        count = 1 if time.monotonic() - self._heavy_at > SETTLING_SECONDS else self._all
        if count != self._count:
            self._count = count
            await asyncio.get_running_loop().run_in_executor(
                self._device_thread, use_threads, count
            )
            torch.set_num_threads(self._all)  # the last call also sets what new threads get


def _is_heavy(entry: Entry) -> bool:
    is_video = isinstance(entry.work, Job) and isinstance(entry.work.content, Snippet)
    return is_video or entry.track.model.manifest.network.encoder_layers > 0

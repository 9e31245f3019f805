"""Runs a batch's rows side by side on a CPU, each on a team of threads of its own.

Threads that share one product wait for each other a thousand times in a clip, and all stand idle
whenever a decoder takes one's core.
"""

import ctypes
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from ontal_models.cores import usable_cores
from ontal_models.cuda_graphs import BatchedFunction

MOST_TEAMS = 8  # more would queue for the GIL
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3


def usable_threads() -> int:
    """torch knows no container's quota."""
    return min(torch.get_num_threads(), usable_cores())


def use_threads(count: int) -> None:
    """For the calling thread."""
    torch.get_num_threads()  # a thread's first call would otherwise undo the next line later
    torch.set_num_threads(count)


class CpuTeams:
    def __init__(self, threads: int) -> None:
        _keep_freed_memory()
        self.count = min(threads, MOST_TEAMS)
        self._pool = ThreadPoolExecutor(self.count, "ontal-backbone")
        usual, all_started = torch.get_num_threads(), threading.Barrier(self.count)

        def form_team(_: int) -> None:
            use_threads(threads // self.count)
            all_started.wait()

        list(self._pool.map(form_team, range(self.count)))
        torch.set_num_threads(usual)  # the last call also sets what new threads get

    def run(self, function: BatchedFunction, *batch: Tensor) -> tuple[Tensor, ...]:
        """Too few rows for the teams get all threads instead."""
        if self.count == 1 or len(batch[0]) < self.count:
            return function(*batch)
        shares = (part.tensor_split(self.count) for part in batch)
        results = self._pool.map(torch.inference_mode()(function), *shares)
        return tuple(torch.cat(parts) for parts in zip(*results, strict=True))


def _keep_freed_memory() -> None:
    """glibc would hand each layer's buffers back to the kernel, and fault them in for the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
        mallopt(M_TOP_PAD, 64 << 20)

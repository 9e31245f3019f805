"""Replay a batched function as CUDA graphs, so that a small batch is not bound by launch time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

BatchedFunction = Callable[..., tuple[Tensor, ...]]


def bucket_size(rows: int) -> int:
    """Round up to one of 1 to 8, 10, 12, 14, 16, 20, 24, ...: under a quarter is padding."""
    step = 1 << max(0, (rows - 1).bit_length() - 3)
    return -(-rows // step) * step


def bucket_sizes(most_rows: int) -> list[int]:
    """Largest first, so that the smaller graphs fit in the memory that it reserved."""
    return sorted({bucket_size(rows + 1) for rows in range(most_rows)}, reverse=True)


@dataclass
class Recording:
    """A function fixed to one batch size: `replay` reads `inputs` and overwrites `outputs`."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    replay: Callable[[], None]

    def run(self, batch: Sequence[Tensor]) -> tuple[Tensor, ...]:
        rows = len(batch[0])
        for fixed, given in zip(self.inputs, batch, strict=True):
            fixed[:rows].copy_(given)
        self.replay()
        return tuple(output[:rows].clone() for output in self.outputs)


class BucketedGraphs:
    """Calls `function` through one graph for each bucket of batch sizes, or eagerly on a CPU.

    Every input and output has the batch as its first dimension and no other dimension that
    varies. Rows must not affect each other, since a bucket's spare rows hold stale values.
    """

    def __init__(self, function: BatchedFunction) -> None:
        self._function = function
        self._recordings: dict[int, Recording] = {}
        self._stream: torch.cuda.Stream | None = None
        self._pool: torch.cuda._POOL_HANDLE | None = None

    @torch.inference_mode()
    def __call__(self, *batch: Tensor) -> tuple[Tensor, ...]:
        if not batch[0].is_cuda:
            return self._function(*batch)
        size = bucket_size(len(batch[0]))
        with torch.cuda.device(batch[0].device):
            if size not in self._recordings:
                inputs = [tensor.new_zeros((size, *tensor.shape[1:])) for tensor in batch]
                self._recordings[size] = self._record(inputs)
            return self._recordings[size].run(batch)

    def _record(self, inputs: list[Tensor]) -> Recording:
        # Libraries allocate and tune on first use, which must not happen inside a capture.
        stream = self._stream = self._stream or torch.cuda.Stream()  # a pool is reused within one
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                self._function(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # Decoder threads go on using the GPU meanwhile, which the default mode forbids.
        with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
            outputs = self._function(*inputs)
        self._pool = graph.pool()
        return Recording(inputs, outputs, graph.replay)

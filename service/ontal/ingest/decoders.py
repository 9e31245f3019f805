"""Software decoding in a worker process and NVDEC in this one, behind one call."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from ontal.ingest.worker_jobs import Decoded, DecoderPlan, Skipped, Video, decode, run_decoder
from ontal.workers.pool import WorkerDied, Workers
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

NVDEC_CODECS = frozenset({"h264", "hevc", "vp9", "vp8", "av1", "mpeg2video", "mpeg4"})

# Takes a batch, or None to flush. Raises InputError for bad video, and WorkerDied after a crash.
Decoder = Callable[[Sequence[Video | Skipped] | None], Awaitable[Decoded]]


def open_decoder(
    plan: DecoderPlan, codec: str | None, workers: Workers, cuda_index: int | None
) -> AbstractAsyncContextManager[Decoder]:
    if cuda_index is not None and codec in NVDEC_CODECS:
        return decoder_in_thread(plan, cuda_index)
    return decoder_in_process(plan, workers)


@asynccontextmanager
async def decoder_in_process(plan: DecoderPlan, workers: Workers) -> AsyncIterator[Decoder]:
    async with workers.run(run_decoder, plan) as worker:

        async def decoder(batch: Sequence[Video | Skipped] | None) -> Decoded:
            await worker.send(batch)
            return await worker.receive()

        yield decoder


@asynccontextmanager
async def decoder_in_thread(plan: DecoderPlan, cuda_index: int | None) -> AsyncIterator[Decoder]:
    """Pictures stay in this process's GPU memory, where the backbone reads them."""
    stream = plan.open(cuda_index)
    thread = ThreadPoolExecutor(1, "ontal-nvdec")  # one thread keeps one CUDA context current

    async def decoder(batch: Sequence[Video | Skipped] | None) -> Decoded:
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, decode, stream, batch)
        except InputError:
            raise
        except Exception:  # such as running out of GPU memory
            log.exception("The decoder failed.")
            raise WorkerDied from None

    try:
        yield decoder
    finally:
        thread.shutdown(wait=False)

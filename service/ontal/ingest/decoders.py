"""Software decoding in a worker process and NVDEC in this one, behind one call."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from ontal.ingest.worker_jobs import (
    HUNG_SECONDS,
    Decoded,
    DecoderPlan,
    Skipped,
    decode,
    run_decoder,
)
from ontal.pipeline import Pipeline
from ontal.workers.pool import WorkerDied, Workers
from ontal_models.errors import InputError
from ontal_models.video.packets import CodecConfig, Video

log = logging.getLogger(__name__)

# Takes a batch, or None to flush. Raises InputError for bad video, and WorkerDied after a crash.
Decoder = Callable[[Sequence[Video | Skipped] | None], Awaitable[Decoded]]


@asynccontextmanager
async def open_decoder(
    plan: DecoderPlan, config: CodecConfig | None, pipeline: Pipeline
) -> AsyncIterator[Decoder]:
    """`config` is None for raw frames."""
    with pipeline.decoder_load.place(config) as on_nvdec:
        async with (
            decoder_in_thread(plan, pipeline.compute.cuda_index)
            if on_nvdec
            else decoder_in_process(plan, pipeline.workers)
        ) as decoder:
            yield decoder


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
            async with asyncio.timeout(HUNG_SECONDS):
                return await asyncio.wrap_future(thread.submit(decode, stream, batch))
        except InputError:
            raise
        except Exception:  # such as hanging, or running out of GPU memory
            log.exception("The decoder failed.")
            raise WorkerDied from None

    try:
        yield decoder
    finally:
        thread.shutdown(wait=False)

"""A whole server, for `ontal serve` or inside another program."""

import gc
import logging
import resource
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass

from anyio.from_thread import start_blocking_portal

from ontal.health import Health
from ontal.ingest.camera_list import read_listed
from ontal.ingest.cameras import open_cameras
from ontal.ingest.streams import open_streams
from ontal.metrics import StreamCollector
from ontal.outputs.service import open_outputs, read_receivers
from ontal.ports import listen
from ontal.rpc.access import Access, is_loopback, tls_context
from ontal.rpc.listener import listen_grpc
from ontal.settings import ServerSettings
from ontal.web.listener import HttpPort
from ontal.web.probes import starting_application
from ontal.web.routes import serving_application

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    address: str  # HOST:PORT of gRPC
    http_url: str | None
    health: Health


@asynccontextmanager
async def open_server(settings: ServerSettings) -> AsyncIterator[Server]:
    """Serves until the block ends, then drains. With no `store`, all is kept in memory."""
    access, tls = Access(settings), tls_context(settings)
    listed, receivers = read_listed(settings.camera or []), read_receivers(settings)
    listen(settings.host, settings.port).close()  # a second server must not get to the store
    if not (tls or is_loopback(settings.host)):
        log.warning("Without TLS, tokens and video cross the network in the clear.")
    async with AsyncExitStack() as stack, AsyncExitStack() as while_starting:
        http = None
        if settings.http_port is not None:
            http = stack.enter_context(closing(HttpPort(settings.host, settings.http_port, tls)))
            await while_starting.enter_async_context(http.serving(starting_application()))
        streams = await stack.enter_async_context(open_streams(settings))
        pipeline = streams.pipeline
        pipeline.metrics.registry.register(
            StreamCollector(lambda: (stream.describe() for stream in streams))
        )
        await stack.enter_async_context(open_outputs(receivers, pipeline))
        cameras = await stack.enter_async_context(open_cameras(streams, listed))
        if http:
            application = serving_application(streams, cameras, access)
            await stack.enter_async_context(http.serving(application))
        await while_starting.aclose()
        pipeline.health.phase = "serving"  # first, so that gRPC's health begins by saying so
        address = await stack.enter_async_context(listen_grpc(streams, cameras, access))
        try:
            yield Server(address, http.url if http else None, pipeline.health)
        finally:
            pipeline.health.phase = "draining"


@contextmanager
def running_server(settings: ServerSettings) -> Iterator[Server]:
    """The same on a thread of its own, for programs without asyncio."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_server(settings)) as server,
    ):
        yield server


def calm_the_collector() -> None:
    """A full collection stops every stream, for a tenth of a second with torch's objects alone.
    So leave out what is loaded by now, and let a batch's own objects come and go unnoticed."""
    gc.freeze()
    gc.set_threshold(10_000, 2, 2)


def allow_many_files() -> None:
    """The usual 1024 descriptors are too few for a full server."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))

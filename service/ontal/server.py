"""A whole server, for `ontal serve` or inside another program."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass

from anyio.from_thread import start_blocking_portal

from ontal.ingest.camera_list import read_listed
from ontal.ingest.cameras import open_cameras
from ontal.ingest.streams import open_streams
from ontal.outputs.service import open_outputs
from ontal.rpc.access import Access, is_loopback, tls_context
from ontal.rpc.listener import listen_grpc
from ontal.settings import ServerSettings
from ontal.web.listener import listen_http

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    address: str  # HOST:PORT of gRPC
    http_url: str | None


@asynccontextmanager
async def open_server(settings: ServerSettings) -> AsyncIterator[Server]:
    """Serves until the block ends, then drains. With no `store`, all is kept in memory."""
    access, tls, listed = (
        Access(settings),
        tls_context(settings),
        read_listed(settings.camera or []),
    )
    if not (tls or is_loopback(settings.host)):
        log.warning("Without TLS, tokens and video cross the network in the clear.")
    async with AsyncExitStack() as stack:
        streams = await stack.enter_async_context(open_streams(settings))
        pipeline = streams.pipeline
        await stack.enter_async_context(
            open_outputs(settings, pipeline.log, pipeline.leases, pipeline.metrics.registry)
        )
        cameras = await stack.enter_async_context(open_cameras(streams, listed))
        http_url = None
        if settings.http_port is not None:
            http_url = await stack.enter_async_context(listen_http(streams, cameras, access, tls))
        address = await stack.enter_async_context(listen_grpc(streams, cameras, access))
        yield Server(address, http_url)


@contextmanager
def running_server(settings: ServerSettings) -> Iterator[Server]:
    """The same on a thread of its own, for programs without asyncio."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_server(settings)) as server,
    ):
        yield server

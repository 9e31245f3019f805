"""The HTTP listener. It has the same tokens and TLS as gRPC."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ontal.ingest.cameras import Cameras
from ontal.ingest.streams import Streams
from ontal.metrics import StreamCollector
from ontal.rpc.access import Access
from ontal.rpc.listener import GRACE_SECONDS, join_address
from ontal.web.clips import send_clip
from ontal.web.routes import live_page
from ontal_models.errors import InputError


@asynccontextmanager
async def listen_http(
    streams: Streams, cameras: Cameras, access: Access, tls: ssl.SSLContext | None
) -> AsyncIterator[str]:
    """Yields the base URL."""
    settings, registry = streams.pipeline.settings, streams.pipeline.metrics.registry
    registry.register(StreamCollector(lambda: (stream.describe() for stream in streams)))

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(registry), headers=headers)

    application = live_page(streams, cameras, access)
    application.router.add_get("/clips/{name}", partial(send_clip, streams.pipeline.clips))
    application.router.add_get("/metrics", metrics)
    runner = web.AppRunner(
        application, access_log=None, handler_cancellation=True, shutdown_timeout=GRACE_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.http_port, ssl_context=tls).start()
        except OSError:
            address = join_address(settings.host, settings.http_port or 0)
            raise InputError(f"Cannot listen on {address}; is another program using it?") from None
        address = join_address(settings.host, runner.addresses[0][1])
        yield f"{'https' if tls else 'http'}://{address}"
    finally:
        await runner.cleanup()

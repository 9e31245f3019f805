"""The gRPC listener, with health and reflection."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from ontal.events.subscriptions import MAX_SUBSCRIBERS
from ontal.ingest.cameras import Cameras
from ontal.ingest.streams import Streams
from ontal.ports import PortTaken, join_address
from ontal.rpc.access import Access, AccessInterceptor, grpc_credentials
from ontal.rpc.clips import ClipServicer
from ontal.rpc.probes import report_health
from ontal.rpc.servicer import Servicer
from ontal_client.v1.clips_pb2_grpc import add_ClipServiceServicer_to_server
from ontal_client.v1.ontal_pb2_grpc import add_OntalServiceServicer_to_server

SERVICE_NAME = "ontal.v1.OntalService"
MAX_MESSAGE_BYTES = 32 << 20  # holds one 4K frame in RGB
SPARE_CALLS = 256
GRACE_SECONDS = 5.0
OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Find dead peers, and let a quiet subscriber ping as it likes.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
)


@asynccontextmanager
async def listen_grpc(streams: Streams, cameras: Cameras, access: Access) -> AsyncIterator[str]:
    """Yields the address. Drains the streams before it stops, while their senders can hear."""
    settings = streams.pipeline.settings
    server = grpc.aio.server(
        options=OPTIONS,
        interceptors=[AccessInterceptor(access)],
        maximum_concurrent_rpcs=settings.max_streams + MAX_SUBSCRIBERS + SPARE_CALLS,
    )
    add_OntalServiceServicer_to_server(Servicer(streams, cameras), server)
    add_ClipServiceServicer_to_server(ClipServicer(streams.pipeline.clips), server)
    names = [SERVICE_NAME, "ontal.v1.ClipService", health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    address = join_address(settings.host, settings.port)
    try:
        if credentials := grpc_credentials(settings):
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise PortTaken(settings.host, settings.port) from None
    async with report_health(server, streams.pipeline.health):
        await server.start()
        try:
            yield join_address(settings.host, port)
        finally:
            await streams.drain()
            await server.stop(GRACE_SECONDS)

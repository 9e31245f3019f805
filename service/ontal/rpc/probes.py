"""Liveness and readiness over gRPC's standard health service."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health import OVERALL_HEALTH, aio
from grpc_health.v1.health_pb2 import HealthCheckResponse

from ontal.health import Health

LIVENESS = "liveness"
READINESS = (OVERALL_HEALTH, "readiness", "ontal.v1.OntalService")
POLL_SECONDS = 0.25


@asynccontextmanager
async def report_health(server: grpc.aio.Server, health: Health) -> AsyncIterator[None]:
    """Enter it before the server starts."""
    checks = aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reported: dict[str, bool] = {}

    async def report() -> None:
        now = {LIVENESS: not health.why_not_live()}
        now |= dict.fromkeys(READINESS, not health.why_not_ready())
        states = HealthCheckResponse
        for name, is_well in now.items() - reported.items():
            await checks.set(name, states.SERVING if is_well else states.NOT_SERVING)
        reported.update(now)

    async def keep_reporting() -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await report()

    await report()
    reporting = asyncio.create_task(keep_reporting())
    try:
        yield
    finally:
        reporting.cancel()

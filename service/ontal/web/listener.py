"""The HTTP port. It has the same TLS as gRPC."""

import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from ontal.rpc.listener import GRACE_SECONDS, join_address
from ontal_models.errors import InputError


class HttpPort:
    """One socket that outlasts the applications on it, so that a change refuses no connection."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError:
            address = join_address(host, port)
            raise InputError(f"Cannot listen on {address}; is another program using it?") from None
        self._tls = tls
        address = join_address(host, self._socket.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{address}"

    @asynccontextmanager
    async def serving(self, application: web.Application) -> AsyncIterator[None]:
        runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=GRACE_SECONDS
        )
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket.dup(), ssl_context=self._tls).start()
            yield
        finally:
            await runner.cleanup()

    def close(self) -> None:
        self._socket.close()

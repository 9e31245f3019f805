"""The HTTP port. It has the same TLS as gRPC."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from ontal.ports import join_address, listen
from ontal.rpc.listener import GRACE_SECONDS


class HttpPort:
    """One socket that outlasts the applications on it, so that a change refuses no connection."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._socket, self._tls = listen(host, port), tls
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

"""What every HTTP request passes first, and how a refusal is worded."""

from collections.abc import Awaitable, Callable

import grpc
from aiohttp import web
from aiohttp.typedefs import Middleware
from yarl import URL

from ontal.errors import NotFound, NotReady
from ontal.rpc.access import Access, is_loopback
from ontal_models.errors import InputError

# No page of another site may embed a response, or have it taken for a script.
SAME_SITE_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(access: Access) -> Middleware:
    needs_no_token = access.refusal("", "read") is None

    @web.middleware
    async def check(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if needs_no_token and not _names_loopback(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="Without tokens, the host must be localhost or loopback.")
        if refusal := access.refusal(request.headers.get("Authorization", ""), "read"):
            code, message = refusal
            status = 401 if code == grpc.StatusCode.UNAUTHENTICATED else 403
            return web.Response(status=status, text=message, headers={"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except InputError as error:
            status = {NotFound: 404, NotReady: 503}.get(type(error), 400)
            return web.Response(status=status, text=str(error))

    return check


async def add_same_site_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SAME_SITE_HEADERS)


def _names_loopback(host: str) -> bool:
    """A site can point its own name at 127.0.0.1, but the browser then still sends that name."""
    try:
        return is_loopback(URL(f"http://{host}").host or "")
    except ValueError:
        return False

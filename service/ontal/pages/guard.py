"""What every HTTP request passes first, and how a refusal is worded."""

from collections.abc import Awaitable, Callable, Mapping

import grpc
from aiohttp import web
from aiohttp.typedefs import Middleware
from yarl import URL

from ontal import errors
from ontal.rpc.access import Access, is_loopback
from ontal_models.errors import InputError

# No page of another site may embed a response, or have it taken for a script.
SAME_SITE_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
STATUSES: dict[type, int] = {
    errors.NotFound: 404,
    errors.StreamExists: 409,
    errors.CursorExpired: 410,
    errors.OverCapacity: 429,
    errors.NotReady: 503,
    errors.StoreDown: 503,
    errors.ServerStopping: 503,
    InputError: 400,
}


def guard(access: Access, role_of_path: Mapping[str, str | None] | None = None) -> Middleware:
    """Unless its path has a role of its own, or None, reading needs read and a change admin."""
    needs_no_token = access.refusal("", "read") is None

    @web.middleware
    async def check(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if needs_no_token and not _names_loopback(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="Without tokens, the host must be localhost or loopback.")
        usual = "read" if request.method in ("GET", "HEAD") else "admin"
        role = (role_of_path or {}).get(request.rel_url.raw_path, usual)
        if role and (refusal := access.refusal(request.headers.get("Authorization", ""), role)):
            code, message = refusal
            status = 401 if code == grpc.StatusCode.UNAUTHENTICATED else 403
            return web.Response(status=status, text=message, headers={"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except InputError as error:
            status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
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

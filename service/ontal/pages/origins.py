"""Keeps other web sites from driving a page through the user's browser."""

from aiohttp import web
from aiohttp.typedefs import Handler


@web.middleware
async def same_origin_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Browsers say where a request comes from. Other programs say nothing, and pass."""
    headers = request.headers
    # A link from elsewhere may open a page. It cannot read it, and no GET changes anything.
    opens_page = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    # Another port of this machine counts as "same-site", and is refused too.
    foreign = headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    # The scheme is left out, since a proxy in front may end TLS.
    origin = headers.get("Origin")
    if (foreign and not opens_page) or (
        origin is not None and origin.partition("://")[2] != request.host
    ):
        raise web.HTTPForbidden(text="Another web site may not use this server.")
    return await handler(request)

"""Serves a page's files from the package, and forbids the browser to load any others."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

SHARED_FOLDER = Path(__file__).with_name("static")
# Stated here, since the system's own table can be wrong and browsers refuse a mistyped module.
CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; object-src 'none'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


def add_page(application: web.Application, folder: Path) -> list[str]:
    """`folder`'s index.html at /, its other files under /static/ and the shared ones under
    /shared/. Returns these paths, which hold no data and so need no token."""
    files = {"/": folder / "index.html"}
    for prefix, source in (("static", folder), ("shared", SHARED_FOLDER)):
        files |= {
            f"/{prefix}/{file.name}": file
            for file in source.iterdir()
            if file.suffix in CONTENT_TYPES and file.name != "index.html"
        }
    for path, file in files.items():
        application.router.add_get(path, _sender(file))
    return list(files)


def _sender(file: Path) -> Callable[[web.Request], Awaitable[web.Response]]:
    body, content_type = file.read_bytes(), CONTENT_TYPES[file.suffix]

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=HEADERS)

    return send

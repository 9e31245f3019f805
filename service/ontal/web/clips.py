"""Clips over HTTP: /clips/ID.mp4, ID.browser.mp4, ID.jpg and ID.json."""

from contextlib import suppress

from aiohttp import web

from ontal.clips.folder import BROWSER, ORIGINAL, RECORD, THUMBNAIL
from ontal.clips.service import Clips
from ontal_client import to_dict
from ontal_models.errors import InputError

CONTENT_TYPES = {ORIGINAL: "video/mp4", BROWSER: "video/mp4", THUMBNAIL: "image/jpeg"}


async def send_clip(clips: Clips, request: web.Request) -> web.StreamResponse:
    id, _, suffix = request.match_info["name"].partition(".")
    if suffix not in (RECORD, *CONTENT_TYPES):
        raise web.HTTPNotFound(text="A clip's files end in .mp4, .browser.mp4, .jpg and .json.")
    try:
        wait_seconds = float(request.query.get("wait", 0))
    except ValueError:
        raise web.HTTPBadRequest(text="`wait` must be a number of seconds.") from None
    clip = await clips.get(id, wait_seconds)
    if suffix == RECORD:
        return web.json_response(to_dict(clip))
    name, size = await clips.open(id, suffix)
    tag = f'"{name}-{size}"'
    headers = {"ETag": tag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304, headers=headers)
    response = web.StreamResponse(headers=headers)
    start, end = 0, size
    if (wanted := _range(request, tag)) is not None:
        start, end, _ = wanted.indices(size)
        if start >= end:
            raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size}"})
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    response.content_type, response.content_length = CONTENT_TYPES[suffix], end - start
    await response.prepare(request)
    try:
        if request.method != "HEAD":
            async for data in clips.read(name, start, end):
                await response.write(data)
    except (InputError, ConnectionError):  # too late for a status; the short body tells
        response.force_close()
    return response


def _range(request: web.Request, tag: str) -> slice | None:
    """HTTP lets a server ignore a malformed range, or several, and send the whole file."""
    if "Range" in request.headers and request.headers.get("If-Range", tag) == tag:
        with suppress(ValueError):
            return request.http_range
    return None

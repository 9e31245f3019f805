"""Marking an event as right or wrong."""

import asyncio
import re

from aiohttp import web
from pydantic import BaseModel

from ontal.clips.service import Clips
from ontal.errors import NotReady
from ontal.marks import Marks, all_marks, point_times
from ontal.pages.bodies import read_body
from ontal_models.labels.values import Name
from ontal_models.registry.manifest import check_name


class _Mark(BaseModel):
    id: str
    model: str  # as the event names it
    label: Name | None  # what the clip shows, or background. None takes the mark back.


async def send_marks(_: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(all_marks))


async def mark(clips: Clips, request: web.Request) -> web.Response:
    asked = await read_body(request, _Mark)
    marks = Marks(check_name(re.split("[@:]", asked.model)[0]))
    try:
        await asyncio.shield(_save(clips, marks, asked))
    except OSError as error:
        raise NotReady(f"Cannot write in {marks.folder}: {error.strerror}.") from None
    return web.json_response({"folder": str(marks.folder)})


async def _save(clips: Clips, marks: Marks, asked: _Mark) -> None:
    if asked.label is None:
        return await asyncio.to_thread(marks.remove, asked.id)
    clip = await clips.get(asked.id)
    point_times(clip)  # refuse before anything is copied
    if not marks.footage(clip).exists():
        async with clips.as_analysed(clip) as path:
            await asyncio.to_thread(marks.keep, clip, path)
    return await asyncio.to_thread(marks.set, clip, asked.label)

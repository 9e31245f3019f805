"""Marking an event as right or wrong."""

import asyncio
import os
import re
import secrets
from pathlib import Path

from aiohttp import web
from pydantic import BaseModel

from ontal.clips.service import Clips
from ontal.clips.storage import ORIGINAL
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
        await _copy(clips, clip.id, marks.footage(clip))
    return await asyncio.to_thread(marks.set, clip, asked.label)


async def _copy(clips: Clips, id: str, path: Path) -> None:
    """The quota may delete the clip, but not this copy. It appears whole or not at all."""
    name, size = await clips.open(id, ORIGINAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("wb") as file:
            async for data in clips.read(name, 0, size):
                await asyncio.to_thread(file.write, data)
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

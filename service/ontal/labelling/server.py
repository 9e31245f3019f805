"""The labelling page's HTTP server, for this machine alone."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from aiohttp import MultipartWriter, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, TypeAdapter

from ontal.labelling.answers import NotSaved
from ontal.labelling.footage import Footage
from ontal.labelling.loops import REACH_SECONDS, Loop
from ontal.labelling.session import Session
from ontal.labelling.training import Trainer
from ontal.pages.assets import add_page
from ontal.pages.bodies import read_body
from ontal.pages.guard import add_same_site_headers, guard
from ontal.pages.origins import same_origin_only
from ontal.rpc.access import Access
from ontal.settings import ServerSettings
from ontal_models.errors import InputError
from ontal_models.labels.documents import validated
from ontal_models.labels.point_file import Frame
from ontal_models.labels.values import Name
from ontal_models.registry.manifest import check_name

HOST = "127.0.0.1"
USUAL_PORT = 8750


class _Place(BaseModel):
    video: str
    seconds: float = Field(allow_inf_nan=False)

    @property
    def frame(self) -> Frame:
        return Frame(self.video, self.seconds)


class _AnswerChange(_Place):
    old: list[str] | None
    new: list[str] | None


class _ClassChange(BaseModel):
    """With no old name the class is added, and with no new one removed."""

    old: str | None = None
    new: str | None = None


class _TrainingStart(BaseModel):
    name: Name
    backbone: Annotated[int, Field(ge=0)] = 0  # among those offered; a request names no path


@dataclass(frozen=True)
class Labelling:
    folder: Path
    session: Session
    footage: Footage
    trainer: Trainer
    backbones: Mapping[str, str]  # the choices for training, with their descriptions

    @property
    def key(self) -> str:
        """Tells a tab left open from earlier that this port now serves another label file."""
        return hashlib.sha256(os.fsencode(self.session.answers.points.path)).hexdigest()[:16]

    async def about(self, _: web.Request) -> web.Response:
        about = {
            "key": self.key,
            "folder": self.folder.name,
            "file": str(self.session.answers.points.path),
            "backbones": list(self.backbones.values()),
            "reach_seconds": REACH_SECONDS,
        }
        return web.json_response(about)

    async def state(self, _: web.Request) -> web.Response:
        return await self._act(lambda: None)

    async def answer(self, request: web.Request) -> web.Response:
        body = await read_body(request, _AnswerChange)
        self.session.check_chosen(body.frame)
        return await self._act(lambda: self.session.answers.change(body.frame, body.old, body.new))

    async def change_class(self, request: web.Request) -> web.Response:
        body, answers = await read_body(request, _ClassChange), self.session.answers

        def change() -> None:
            if body.old is None:
                answers.add_class(body.new or "")
            elif body.new is None:
                answers.remove_class(body.old)
            else:
                answers.rename_class(body.old, body.new)

        return await self._act(change)

    async def revisit_skipped(self, _: web.Request) -> web.Response:
        return await self._act(lambda: self.session.answers.notes.skipped.clear())

    async def loop(self, request: web.Request) -> web.Response:
        frame = validated(TypeAdapter(_Place), dict(request.query), "The request").frame
        self.session.check_chosen(frame)
        try:
            return _pictures(await self.footage.loop(frame, self.session.neighbours(frame)))
        except InputError as error:
            end = self.footage.videos[frame.video_id].end_seconds
            await self._act(partial(self.session.leave_out, frame, error, end))
            raise web.HTTPGone(text=str(error)) from None

    async def training(self, _: web.Request) -> web.Response:
        return web.json_response(self.trainer.describe())

    async def start_training(self, request: web.Request) -> web.Response:
        body = await read_body(request, _TrainingStart)
        if body.backbone >= len(self.backbones):
            raise InputError("That backbone is not on offer.")
        self.trainer.start(check_name(body.name), list(self.backbones)[body.backbone])
        return await self.training(request)

    async def stop_training(self, request: web.Request) -> web.Response:
        await self.trainer.stop()
        return await self.training(request)

    async def _act(self, change: Callable[[], object]) -> web.Response:
        try:
            return web.json_response(await asyncio.to_thread(self.session.act, change))
        except NotSaved as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None


@asynccontextmanager
async def serve_page(labelling: Labelling, port: int | None) -> AsyncIterator[str]:
    """Yields the page's address. With no `port` it takes the usual one, or else any."""
    runner = web.AppRunner(_application(labelling), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        for candidate in [USUAL_PORT, 0] if port is None else [port]:
            with suppress(OSError):
                await web.TCPSite(runner, HOST, candidate).start()
                break
        else:
            raise InputError(f"Cannot listen on {HOST}:{port}; is another program using it?")
        yield f"http://{HOST}:{runner.addresses[0][1]}/"
    finally:
        await labelling.trainer.stop()
        await runner.cleanup()
        labelling.footage.close()


def _application(labelling: Labelling) -> web.Application:
    @web.middleware
    async def check_key(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.get("key", labelling.key) != labelling.key:
            raise web.HTTPServiceUnavailable(text="ontal is now labelling another folder here.")
        return await handler(request)

    loopback_only = guard(Access(ServerSettings()))
    application = web.Application(middlewares=[loopback_only, same_origin_only, check_key])
    application.on_response_prepare.append(add_same_site_headers)
    add_page(application, Path(__file__).with_name("static"))
    application.add_routes(
        [
            web.get("/api/about", labelling.about),
            web.get("/api/{key}/state", labelling.state),
            web.get("/api/{key}/loop", labelling.loop),
            web.post("/api/{key}/answer", labelling.answer),
            web.post("/api/{key}/class", labelling.change_class),
            web.post("/api/{key}/revisit-skipped", labelling.revisit_skipped),
            web.get("/api/{key}/training", labelling.training),
            web.post("/api/{key}/training", labelling.start_training),
            web.post("/api/{key}/stop-training", labelling.stop_training),
        ]
    )
    return application


def _pictures(loop: Loop) -> web.Response:
    """As form data, which a browser takes apart by itself."""
    parts = MultipartWriter("form-data")
    facts = {"times": list(loop.pictures), "aspect": loop.pictures[loop.seconds].aspect_ratio}
    parts.append(json.dumps(facts)).set_content_disposition("form-data", name="facts")
    for picture in loop.pictures.values():
        part = parts.append(picture.jpeg, {"Content-Type": "image/jpeg"})
        part.set_content_disposition("form-data", name="picture", filename="picture.jpg")
    return web.Response(body=parts, headers={"Cache-Control": "no-store"})

"""The streams that the server pulls: from the settings, from the API, and from its last life."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from ontal.errors import CamerasInUse, NotReady
from ontal.ingest.camera_file import CameraFile, SavedCamera
from ontal.ingest.requests import check_config
from ontal.ingest.stream import Stream
from ontal.ingest.streams import Streams
from ontal.ingest.supervisor import Supervisor
from ontal.ingest.urls import check_url
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 5.0
# After a kill, sequence numbers jump ahead by about this much rather than repeat.
SEQUENCE_RESERVE = 10_000


class Cameras:
    def __init__(self, streams: Streams, file: CameraFile | None) -> None:
        self._streams, self._file = streams, file
        self._cameras: dict[str, tuple[SavedCamera, Stream]] = {}
        self._saving = asyncio.Lock()

    async def add(self, request: pb.AddStreamRequest) -> Stream:
        check_url(request.url)
        stream = Stream(self._streams.pipeline, request.config, live=True)
        (await stream.choose_model()).manifest.recipe.require_backbone()
        if self._file and not self._file.is_claimed:
            try:
                await self.restore([])
            except InputError:
                self._file.release()  # what could not be read must not be overwritten
                raise
        await self._start(SavedCamera(request), stream)
        try:
            await self.save()
        except NotReady:
            del self._cameras[request.config.id]
            await self._streams.remove(request.config.id)
            raise
        return stream

    async def remove(self, id: str) -> None:
        """Also stops a push."""
        stream, was_camera = self._streams.get(id), self._cameras.pop(id, None)
        await self._streams.remove(stream.config.id)
        if was_camera:
            await self.save()

    async def restore(self, listed: Iterable[pb.AddStreamRequest]) -> None:
        """A listed camera takes its settings from the list, and its time from the file."""
        saved: dict[str, SavedCamera] = {}
        if self._file:
            self._file.claim()
            saved = {camera.request.config.id: camera for camera in self._file.read()}
        wanted = {id: camera for id, camera in saved.items() if not camera.from_settings}
        for request in listed:
            earlier = saved.get(request.config.id, SavedCamera(request))
            wanted[request.config.id] = replace(earlier, request=request, from_settings=True)
        for camera in wanted.values():
            config = camera.request.config
            stream = Stream(self._streams.pipeline, config, live=True, resume=camera.resume)
            stream.run.origin = camera.origin
            if camera.from_settings:
                (await stream.choose_model()).manifest.recipe.require_backbone()
            await self._start(camera, stream)

    async def save(self, reserve: int = SEQUENCE_RESERVE) -> None:
        if not (self._file and self._file.is_claimed):
            return
        async with self._saving:
            cameras = []
            for camera, stream in self._cameras.values():
                resume = stream.run.resume_point()
                resume.sequence += reserve
                cameras.append(replace(camera, resume=resume, origin=stream.run.origin))
            await asyncio.to_thread(self._file.write, cameras)

    async def keep_saving(self, stopping: asyncio.Event) -> None:
        """Ends with an exact save, so the server must have drained before `stopping` is set."""
        while not stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), SAVE_EVERY_SECONDS)
            try:
                if self._cameras:
                    await self.save(0 if stopping.is_set() else SEQUENCE_RESERVE)
            except NotReady as error:
                log.error("%s", error)

    async def _start(self, camera: SavedCamera, stream: Stream) -> None:
        await self._streams.start(stream, Supervisor(stream, camera.request.url).run)
        self._cameras[stream.config.id] = camera, stream


@asynccontextmanager
async def open_cameras(
    streams: Streams, listed: list[pb.AddStreamRequest], path: Path | None
) -> AsyncIterator[Cameras]:
    file = CameraFile(path) if path else None
    cameras, stopping = Cameras(streams, file), asyncio.Event()
    try:
        if listed:
            await cameras.restore(listed)
        elif file and file.exists():
            try:
                await cameras.restore([])
            except CamerasInUse as error:
                log.warning("This server pulls no cameras. %s", error)
        saving = asyncio.create_task(cameras.keep_saving(stopping))
        try:
            yield cameras
        finally:
            await streams.drain()
            stopping.set()
            await saving
    finally:
        if file:
            file.release()


def read_listed(entries: Iterable[str | dict[str, Any]]) -> list[pb.AddStreamRequest]:
    """From ID=URL, or from a table with `url` and the fields of StreamConfig."""
    requests: dict[str, pb.AddStreamRequest] = {}
    for number, entry in enumerate(entries, 1):
        try:
            request = _read_entry(entry)
            check_url(request.url)
            check_config(request.config)
            if requests.setdefault(request.config.id, request) is not request:
                raise InputError(f"The id {request.config.id!r} is listed twice.")
        except InputError as error:
            raise InputError(f"Camera {number} in the settings: {error}") from None
    return list(requests.values())


def _read_entry(entry: object) -> pb.AddStreamRequest:
    if isinstance(entry, str) and "://" not in entry.partition("=")[0]:
        id, _, url = entry.partition("=")
        entry = {"id": id, "url": url}
    if not (isinstance(entry, dict) and isinstance(entry.get("url"), str)):
        raise InputError("It must be ID=URL, or a table with an id and a url.")
    request = pb.AddStreamRequest(url=entry["url"])
    for key in entry.keys() - {"url"}:
        try:
            json_format.ParseDict({key: entry[key]}, request.config)
        except (json_format.Error, TypeError, OverflowError):
            known = ", ".join(pb.StreamConfig.DESCRIPTOR.fields_by_name)
            raise InputError(f"{key!r} is not one of url, {known}, or has a wrong type.") from None
    return request

"""Which cameras are to be pulled: those in the settings, and those that the API added."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from google.protobuf import json_format

from ontal.errors import NotReady, StreamExists
from ontal.events.stores.interface import Store
from ontal.ingest.requests import check_config
from ontal.ingest.urls import check_url
from ontal.settings import suggest
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

TABLE = "cameras"
# A record that is never removed, so that a store which lost its data differs from an empty list.
MARK = ""


@dataclass(frozen=True)
class Camera:
    request: pb.AddStreamRequest
    run: str = ""  # a listed camera has none, and goes on with whichever it had
    model_source: str = ""  # only a server whose default model is from there may pull it

    @classmethod
    def load(cls, record: bytes) -> Self:
        run, model_source, request = record.split(b"\0", 2)
        return cls(pb.AddStreamRequest.FromString(request), run.decode(), model_source.decode())

    def dump(self) -> bytes:
        return f"{self.run}\0{self.model_source}\0".encode() + self.request.SerializeToString()


class CameraList:
    def __init__(self, store: Store, listed: Iterable[pb.AddStreamRequest]) -> None:
        self._store = store
        self.listed = {request.config.id: Camera(request) for request in listed}
        self._added: dict[str, Camera] = {}

    @property
    def cameras(self) -> dict[str, Camera]:
        """As of the last refresh."""
        return self._added | self.listed

    async def refresh(self) -> None:
        records = await self._store.records(TABLE)
        if records.pop(MARK, None) is None:
            for id, camera in self._added.items():
                log.warning("The store lost the camera %r, which is written again.", id)
                await self._store.put(TABLE, id, records.setdefault(id, camera.dump()), new=True)
            await self._store.put(TABLE, MARK, b"")
        self._added = {id: Camera.load(record) for id, record in records.items()}

    async def add(self, camera: Camera) -> None:
        id = camera.request.config.id
        if id in self.listed or not await self._store.put(TABLE, id, camera.dump(), new=True):
            raise StreamExists(f"The stream {id!r} already has a source.")
        self._added[id] = camera

    async def remove(self, id: str) -> bool:
        if id in self.listed:
            raise NotReady(f"The camera {id!r} is listed in the settings; take it out there.")
        was_there = id != MARK and await self._store.delete(TABLE, id)
        self._added.pop(id, None)
        return was_there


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
    known = ["url", *pb.StreamConfig.DESCRIPTOR.fields_by_name]
    for key in entry.keys() - {"url"}:
        if key not in known:
            raise InputError(f"It has an unknown key {key!r}{suggest(key, known)}")
        try:
            json_format.ParseDict({key: entry[key]}, request.config)
        except (json_format.Error, TypeError, OverflowError):
            raise InputError(f"Its {key!r} has a wrong type.") from None
    return request

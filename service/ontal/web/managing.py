"""Cameras and models."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import BaseModel

from ontal.ingest.cameras import Cameras
from ontal.pages.bodies import read_body
from ontal.registry import open_registry
from ontal.web.messages import read_message
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError


class _Promotion(BaseModel):
    reference: str


async def add_camera(cameras: Cameras, request: web.Request) -> web.Response:
    asked = read_message(await request.read(), pb.AddStreamRequest())
    # A caller that leaves must not stop a change halfway to the store.
    return web.json_response(to_dict(await asyncio.shield(cameras.add(asked))))


async def remove_stream(cameras: Cameras, request: web.Request) -> web.Response:
    await asyncio.shield(cameras.remove(request.query.get("id", "")))
    return web.json_response({})


async def send_models(_: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(_list_models))


async def promote(request: web.Request) -> web.Response:
    """Only the alias changes. Streams follow it, as after `ontal models promote`."""
    reference = (await read_body(request, _Promotion)).reference
    await asyncio.to_thread(lambda: open_registry().promote(reference))
    return await send_models(request)


def _list_models() -> list[dict[str, Any]]:
    registry, rows = open_registry(), []
    for name in registry.names():
        for version in reversed(registry.versions(name)):
            row: dict[str, Any] = {"name": name, "reference": f"{name}@{version}"}
            try:
                manifest, aliases = registry.resolve(row["reference"]), registry.aliases(name)
                row |= manifest.model_dump(mode="json", include={"classes", "created"})
                row["aliases"] = [alias for alias, named in aliases.items() if named == version]
                row["mean_ap"] = manifest.validation.mean_ap if manifest.validation else None
            except InputError as error:
                row |= {"problem": str(error), "classes": [], "aliases": []}
            rows.append(row)
    return rows

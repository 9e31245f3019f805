"""The JSON that a page sends."""

from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, TypeAdapter

from ontal_models.labels.documents import parse_json, validated

Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: web.Request, shape: type[Body]) -> Body:
    text = (await request.read()).decode(errors="replace")
    return validated(TypeAdapter(shape), parse_json(text, "The request"), "The request")

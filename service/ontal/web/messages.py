"""The API's messages as the page sends and reads them."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message

from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

Proto = TypeVar("Proto", bound=Message)

# More lines than these cannot be told apart on a timeline.
SHOWN_SCORES = 8


def read_message(text: str | bytes, message: Proto) -> Proto:
    try:
        return json_format.Parse(text, message)
    except (json_format.Error, ValueError):  # its own words may repeat a camera's password
        raise InputError(f"That is not a valid {message.DESCRIPTOR.name} in JSON.") from None


def brief_scores(snippet: pb.Snippet) -> tuple[str, float, dict[str, float]]:
    best = sorted(snippet.scores.items(), key=lambda pair: -pair[1])[:SHOWN_SCORES]
    return snippet.stream, snippet.end_seconds, {name: round(score, 2) for name, score in best}


async def send_lines(request: web.Request, lines: AsyncGenerator[Any]) -> web.StreamResponse:
    """JSON, a line at a time. A refusal after the first line comes as a last one, {"error"}."""
    async with aclosing(lines):
        first = await anext(lines)
        headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)

        async def send(line: object) -> None:
            await response.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")

        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                await send(first)
                async for line in lines:
                    await send(line)
            except InputError as error:
                await send({"error": str(error)})
        return response

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlencode

from ontal.events.stores.interface import Commit
from ontal.events.stores.opening import open_store
from ontal_client.v1 import ontal_pb2 as pb

TOKENS = {f"{role}_token": f"{role}-0123456789abcdef" for role in ("read", "push", "admin")}


def call(server, method, path, body=None, headers=None, **query):
    """Bodies and query values that are not bytes or text go as JSON."""
    query = {k: v if isinstance(v, str) else json.dumps(v) for k, v in query.items()}
    body = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection = HTTPConnection(server.http_url.removeprefix("http://"), timeout=60)
    connection.request(method, f"{path}?{urlencode(query)}", body, headers or {})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def get(server, path, **query):
    response = call(server, "GET", path, **query)
    assert response.status == 200, response.text
    return json.loads(response.text)


def made_up(count, streams=("a", "b", "c"), classes=("fall", "wave")):
    events = [
        pb.Event(
            id=f"{number:032x}",
            stream=streams[number % len(streams)],
            sequence=number,
            kind=pb.EVENT_KIND_COMPLETED,
            label=classes[number % len(classes)],
            score=number % 100 / 100,
            start_seconds=number,
            end_seconds=number + 1,
        )
        for number in range(count)
    ]
    for event in events:
        event.start_time.GetCurrentTime()
    return events


def store_events(location, events):
    """On a thread of its own, since an open browser holds this one's event loop."""

    async def write():
        async with open_store(str(location)) as store:
            lease = await store.acquire("history", 60, force=True)
            for serial, at in enumerate(range(0, len(events), 1000), 1):
                await store.commit([Commit(lease, serial, events[at : at + 1000], b"")])
            await store.release(lease)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, write()).result()

"""Liveness and readiness, as a probe without a token sees them."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ontal.engine.engine import Engine
from ontal.engine.models import ModelPool
from ontal.events.journal import Journal
from ontal.events.leases import Leases
from ontal.ingest.cameras import Cameras
from ontal.ingest.streams import Streams
from ontal.outputs.delivery import Delivery
from ontal.ports import PortTaken
from tests.service.live_sources import accepts, free_ports
from tests.service.waiting import wait_for

TOKEN = "a-token-of-some-length"
WELL = (200, "ok")


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers={"Connection": "close"})
    with connection.getresponse() as response:
        return response.status, response.read().decode().strip()


def probes(port):
    return get(port, "/livez"), get(port, "/readyz")


def grpc_probes(server):
    """Whether it is live, and whether it is ready."""
    with grpc.insecure_channel(server.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        answers = [check(health_pb2.HealthCheckRequest(service=name)) for name in ("liveness", "")]
    return tuple(answer.status == answer.SERVING for answer in answers)


@pytest.fixture
def port():
    return free_ports(1)[0]


def hold(monkeypatch, kind, name):
    """Makes a method wait for the event that this returns."""
    released, method = threading.Event(), getattr(kind, name)

    async def held(*arguments):
        await asyncio.to_thread(released.wait, 60)
        return await method(*arguments)

    monkeypatch.setattr(kind, name, held)
    return released


def test_a_server_is_live_but_not_ready_while_it_loads_and_drains(serve, port, monkeypatch):
    loaded, drained = (
        hold(monkeypatch, ModelPool, "set_default"),
        hold(monkeypatch, Streams, "drain"),
    )
    with ThreadPoolExecutor() as threads, ExitStack() as on_failure:
        on_failure.callback(loaded.set)
        on_failure.callback(drained.set)
        starting = threads.submit(serve, http_port=port, admin_token=TOKEN)
        wait_for(lambda: accepts(port))
        assert probes(port) == (WELL, (503, "starting"))
        assert get(port, "/metrics") == (503, "The server is starting.")
        loaded.set()
        served = starting.result()
        assert probes(port) == (WELL, WELL)
        assert grpc_probes(served.server) == (True, True)
        assert get(port, "/metrics")[0] == 401
        threads.submit(served.stop)
        wait_for(lambda: probes(port) == (WELL, (503, "draining")))
        wait_for(lambda: grpc_probes(served.server) == (True, False))
        drained.set()
    assert not accepts(port)


def test_a_server_is_live_but_not_ready_while_its_store_is_down(redis, serve, port):
    server = serve(store=redis.url, http_port=port, lease_seconds=1).server
    redis.stop()
    wait_for(lambda: probes(port) == (WELL, (503, "store down")))
    wait_for(lambda: grpc_probes(server) == (True, False))
    redis.start()
    wait_for(lambda: probes(port) == (WELL, WELL) and grpc_probes(server) == (True, True))


@pytest.mark.parametrize(
    ("kind", "loop"),
    [
        (Engine, "run"),
        (Journal, "run"),
        (Leases, "keep_renewing"),
        (Cameras, "keep_tending"),
        (Streams, "follow_promotions"),
        (Delivery, "run"),
    ],
)
def test_a_server_whose_loop_has_died_is_not_live(serve, port, monkeypatch, kind, loop):
    async def fail(*_):
        raise RuntimeError("a bug")

    monkeypatch.setattr(kind, loop, fail)
    server = serve(model=None, http_port=port, mqtt=[f"mqtt://127.0.0.1:{port}"]).server
    wait_for(lambda: probes(port) == ((503, "broken"), (503, "broken")), seconds=20)
    wait_for(lambda: grpc_probes(server) == (False, False))


def test_a_second_server_is_refused_before_it_touches_anything(serve, port, tmp_path):
    serve(model=None, port=port)
    with pytest.raises(PortTaken, match=f"127.0.0.1:{port}"):
        serve(port=port, store=str(tmp_path / "untouched.db"))
    assert not (tmp_path / "untouched.db").exists()


BROKEN_SERVER = """
import asyncio
from ontal.cli import main, serve
from ontal.engine.engine import Engine
from ontal.ingest.streams import Streams

async def fail(_):
    raise RuntimeError("a bug")

Engine.run, Streams.drain = fail, lambda _: asyncio.Event().wait()
serve.BROKEN_DRAIN_SECONDS = 0.1
main.main()
"""


def test_a_broken_server_exits_even_if_it_cannot_drain():
    command = [sys.executable, "-c", BROKEN_SERVER, "serve", "--port=0", "--http-port=0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "must be restarted" in result.stderr
    assert result.stderr.endswith("Draining.\n")

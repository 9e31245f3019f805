import shutil
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np
import pytest
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal.server import Server, running_server
from ontal.settings import ServerSettings
from ontal_client import Client
from ontal_models.backbones.backbone import Backbone
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.registry.store import Registry
from tests.conftest import missing
from tests.drawn_videos import write_video
from tests.service.live_sources import HttpCamera, MediaMtx
from tests.service.models import publish_tiny
from tests.service.redis_server import RedisServer
from tests.tiny_backbones import tiny_xclip

pytest.register_assert_rewrite("tests.service.expectations")


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    return resolve_recipe(str(tiny_xclip(tmp_path_factory.mktemp("backbone"))))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Twelve seconds, with B-frames and a keyframe every half second."""
    return write_video(tmp_path_factory.mktemp("clips") / "clip.mp4", seconds=12, b_frames=2)


@pytest.fixture
def rows(recipe):
    """Features that wander, as a scene's do."""

    def make(count=120, seed=0):
        steps = np.random.default_rng(seed).normal(size=(count // 6 + 1, recipe.width))
        return np.repeat(steps, 6, axis=0)[:count].astype(np.float32)

    return make


@pytest.fixture
def registry(home, recipe):
    """Holds the model `tiny`."""
    registry = Registry(home / "models")
    publish_tiny(registry, recipe)
    return registry


@dataclass
class Served:
    server: Server
    client: Client
    stop: object


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(registry, home, stack):
    def start(token=None, tls=None, reconnect_seconds=0, **settings):
        defaults = {"model": "tiny", "port": 0, "device": "cpu", "precision": "fp32"}
        # A busy test machine must not shed. Tests of overload set their own limit.
        defaults |= {"max_lag_seconds": 30, "store": str(home / "events.db")}
        settings = ServerSettings(**defaults | settings)
        own = stack.enter_context(ExitStack())
        server = own.enter_context(running_server(settings))
        client = stack.enter_context(
            Client(server.address, token=token, tls=tls, reconnect_seconds=reconnect_seconds)
        )
        return Served(server, client, own.close)

    return start


@pytest.fixture
def client(serve):
    return serve().client


@pytest.fixture
def http_camera(stack):
    return lambda **behaviour: stack.enter_context(closing(HttpCamera(**behaviour)))


@pytest.fixture(scope="session")
def mediamtx(tmp_path_factory):
    program = shutil.which("mediamtx") or missing("mediamtx")
    with closing(MediaMtx(program, tmp_path_factory.mktemp("mediamtx"))) as server:
        yield server


@pytest.fixture
def redis(tmp_path):
    """Ask for it before `serve`, so that it outlasts the servers."""
    with closing(RedisServer(tmp_path / "redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return str(tmp_path / "events.db")


@pytest.fixture
def slow_backbone(monkeypatch):
    """Call it with the seconds that each snippet is to cost."""
    embed = Backbone.embed

    def slow_down(seconds):
        def slow(self, histories, snippets):
            time.sleep(seconds * len(snippets))
            return embed(self, histories, snippets)

        monkeypatch.setattr(Backbone, "embed", slow)

    return slow_down


@pytest.fixture
def ontal(monkeypatch):
    monkeypatch.setenv("ONTAL_PRECISION", "fp32")
    monkeypatch.setenv("ONTAL_CONFIG", "")  # so that a command's change to it is undone
    monkeypatch.setenv("ONTAL_REGISTRY", "")
    return lambda *arguments, **options: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, **options
    )

"""Runs every page's samples. test_samples.py runs this file in a network namespace."""

import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.docs import warm
from tests.docs.hosts import stand_ins
from tests.docs.pages import PAGES, ROOT, Block
from tests.docs.props import write_hub_cache, write_props
from tests.docs.reader import Reader
from tests.docs.terminal import Terminal
from tests.outputs.receivers import Endpoint, Mosquitto
from tests.service.live_sources import MediaMtx, Publisher
from tests.service.redis_server import RedisServer

assert os.environ.get("ONTAL_TEST_IS_ISOLATED")

BENCHMARKS = {
    module
    for page in PAGES
    for module in re.findall(r"-m (benchmarks[\w.]+)", page.path.read_text())
}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A PATH with this Python, and with an `ontal` that starts at once."""
    folder = tmp_path_factory.mktemp("bin")
    address, script = folder / "socket", folder / "ontal"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{warm.__file__}" {address} "$@"\n')
    script.chmod(0o755)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(address))
        listener.listen()
        code = "import socket, tests.docs.warm as warm; warm.serve(socket.socket(fileno=0))"
        with subprocess.Popen([sys.executable, "-c", code], stdin=listener, cwd=ROOT) as process:
            yield os.pathsep.join(
                [str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]
            )
            process.kill()


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("services")
    with ExitStack() as stack:

        def keep(service):
            return stack.enter_context(closing(service))

        relay = keep(MediaMtx(shutil.which("mediamtx"), folder))
        keep(Publisher(relay, "live"))
        yield {
            "camera": relay.url("rtsp", "live"),
            "broker": keep(Mosquitto(folder / "broker")),
            "redis": keep(RedisServer(folder / "redis")),
            "webhook": keep(Endpoint()),
        }


@pytest.fixture(scope="session")
def props(tmp_path_factory, programs, services):
    folder = tmp_path_factory.mktemp("props")
    write_hub_cache(Path(os.environ["HF_HUB_CACHE"]))
    write_props(folder, services["broker"].ca.parent)
    return folder


@pytest.fixture
def terminal(props, programs, services, tmp_path):
    folder = shutil.copytree(props, tmp_path / "reader")
    services["redis"].connect().flushall()
    environment = os.environ | {
        "PATH": programs,
        "HOME": str(folder),
        "ONTAL_HOME": str(folder / "home"),
        "PYTHONUNBUFFERED": "1",
        "ONTAL_CLIP_POST_ROLL_SECONDS": "0",  # so that clips come sooner
        "ONTAL_MAX_LAG_SECONDS": "30",  # a busy test machine must not shed
    }
    with closing(Terminal(folder, environment, tmp_path)) as terminal:
        yield terminal


@pytest.fixture
def reader(terminal, services, tmp_path):
    return Reader(terminal, tmp_path / "reader", stand_ins(tmp_path / "reader", **services))


@pytest.mark.parametrize("page", [page for page in PAGES if page.blocks()], ids=str)
def test_page(page, reader, terminal, request):
    if any(" checkpoint/" in block.text for block in page.blocks()):
        terminal.run(f"ln -s '{request.getfixturevalue('shared_data')}/oat-checkpoint' checkpoint")
    for block in page.blocks():
        reader.follow(block)
    terminal.interrupt()


@pytest.mark.parametrize("module", sorted(BENCHMARKS))
def test_a_benchmark_starts(module, monkeypatch):
    monkeypatch.setattr(sys, "argv", [module, "--help"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_module(module, run_name="__main__")


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "ontal models show nothing | cat", "no model 'nothing'"),
        ("sh", "ontal serve --model nothing &", "no model 'nothing'"),
        ("console", "$ ontal --version\nontology 1.0", "No 'ontology"),
        ("python", "print(undefined)", "NameError"),
        ("toml", "prot = 1", "unknown setting"),
        ("csv", "video_id,timestamp,action_label\na,soon,b", "soon"),
        ("sh", "echo rtsp://elsewhere.invalid/live", "Not run"),
        ("text", "ontal serve", "No test covers"),
        ("sh", "kubectl apply --kustomize nowhere", "No such file"),
        ("ruby", "puts 1", "No test covers"),
    ],
)
def test_a_broken_sample_fails(reader, language, text, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(Block(language, text))

"""`ontal cluster` on a real Ray. test_cluster.py runs this file in a network namespace."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ontal.cluster.ray_session import quiet_environment
from ontal_client import GAP, Client, features
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.devices import choose_device
from tests.drawn_videos import write_video
from tests.service.expectations import assert_well_formed, everything
from tests.service.live_sources import free_ports
from tests.service.waiting import wait_for

assert os.environ.get("ONTAL_TEST_IS_ISOLATED")


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    for name, value in quiet_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**small, "include_dashboard": False})
    cluster.add_node(**small)
    yield cluster
    cluster.shutdown()


def test_a_ray_of_its_own_stays_on_loopback(redis, registry, rows, stack):
    command = [sys.executable, "-m", "ontal", "cluster", "up", "--store", redis.url, "--json"]
    up = stack.enter_context(subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE))
    stack.callback(up.kill)
    with Client(json.loads(up.stdout.readline())["address"]) as client:
        assert list(client.push(everything(model="tiny"), features(rows())))
    listening = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
    assert [line for line in listening if "127.0.0.1" not in line] == []
    # The kernel counts each attempt to reach an address for which it has no route.
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    assert values[names.index("OutNoRoutes")] == "0"
    up.terminate()
    assert up.wait() == 0


def test_a_ray_that_is_not_there():
    command = [sys.executable, "-m", "ontal", "cluster", "status", "--ray"]
    done = subprocess.run(
        [*command, f"127.0.0.1:{free_ports(1)[0]}"], capture_output=True, text=True
    )
    assert done.stderr.startswith("Error: Cannot reach a Ray cluster at")


def test_workers_and_extraction(nodes, redis, registry, recipe, home, http_camera, tmp_path, stack):
    def cluster(*arguments, status=0):
        command = [sys.executable, "-m", "ontal", "cluster", *map(str, arguments)]
        done = subprocess.run([*command, "--ray", nodes.address], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    def workers(*arguments):
        return [json.loads(line) for line in cluster(*arguments, "--json").stdout.splitlines()]

    def owners():
        return {each.worker for each in client.list_streams() if each.analysed_seconds}

    up = "up", "--store", redis.url, "--model", "tiny", "--port", 0, "--max-lag-seconds", 30
    first, second = workers(*up)
    assert first["node"] != second["node"]
    client = stack.enter_context(Client(first["address"]))
    for id in "ab":
        client.add_stream(everything(id), http_camera().url)
    before = wait_for(lambda: len(owners()) == 2 and owners())

    os.kill(second["pid"], signal.SIGKILL)
    wait_for(lambda: list(client.events(kinds=[GAP])))
    wait_for(lambda: len(owners()) == 2 and owners() != before, seconds=120)  # Ray restarted it

    assert workers(*up, "--workers", 1) == [first]
    wait_for(lambda: [each.worker for each in client.list_streams()] == [*owners()] * 2)
    for id in "ab":
        client.remove_stream(id)
        assert_well_formed(list(client.events([id])))
    assert "Stopped 1 workers" in cluster("down").stderr

    (archive := tmp_path / "archive").mkdir()
    videos = [write_video(archive / f"{n}.mp4", seconds=n) for n in (1, 2, 3)]
    (archive / "notes.mp4").write_text("not a video")
    options = "--backbone", recipe.backbone, "--precision", "fp32"
    done = cluster("extract", archive, *options, status=1)
    assert ("3 of 4 videos" in done.stdout, "notes.mp4" in done.stderr) == (True, True)
    extractor = FeatureExtractor(recipe, choose_device("cpu", "fp32"), home / "features")
    assert [len(extractor.extract(path).features) for path in videos] == [4, 8, 12]
    assert "_backbone" not in vars(extractor)  # all came from the cache

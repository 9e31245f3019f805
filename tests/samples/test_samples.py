"""What any version of ontal stored still opens, and means what it meant."""

import io
import json
import shutil
from collections import Counter
from contextlib import ExitStack, closing

import av
import numpy as np
import pytest

from ontal.demo.scene import ACTIONS
from ontal.events.stores import interface
from ontal.labelling.answers import Answers
from ontal.server import running_server
from ontal_client import Client, ResumePoint, StreamConfig, features, to_dict
from ontal_models.labels.point_file import Frame
from ontal_models.labels.reading import read_labels
from ontal_models.registry.manifest import FORMAT_VERSION
from ontal_models.registry.sources import load_model
from ontal_models.registry.store import Registry
from tests.samples.make import SAMPLES, server_settings, unplugged_cameras
from tests.service.redis_server import RedisServer
from tests.web.calls import get

FOLDERS = sorted((path.name for path in SAMPLES.glob("[0-9]*")), key=int)


@pytest.fixture(params=FOLDERS)
def sample(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "sample")


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


def test_the_newest_sample_has_today_s_formats():
    newest = SAMPLES / FOLDERS[-1]
    manifest = json.loads((newest / "export" / "manifest.json").read_text())
    assert manifest["format_version"] == FORMAT_VERSION
    user_version = (newest / "sqlite" / "events.db").read_bytes()[60:64]
    assert int.from_bytes(user_version) == interface.FORMAT_VERSION


def test_labels_open(sample, expected):
    path = sample / "labels" / "labels.csv"
    labels = read_labels(path)
    assert Counter(point.label for point in labels.points) == expected["labels"]
    answers = Answers(path, labels.videos)
    with answers.locked():
        assert answers.notes.classes == list(ACTIONS)
        assert answers.of(Frame("yard-1", 0.5)) == []


@pytest.mark.parametrize("name", ["yard@production", "export"])
def test_a_model_opens(sample, name, monkeypatch):
    monkeypatch.chdir(sample)
    model = load_model(name, Registry(sample / "models"))
    assert model.manifest.classes == ACTIONS
    assert model.manifest.validation.labels == "points"
    assert len(model.teachers) == model.manifest.teacher.members


@pytest.fixture(params=["sqlite", "redis"])
def opened(request, sample, expected, monkeypatch):
    home = sample / request.param
    monkeypatch.setenv("ONTAL_HOME", str(home))
    monkeypatch.setenv("ONTAL_REGISTRY", str(sample / "models"))
    with ExitStack() as stack:
        store = home / "events.db"
        if request.param == "redis":  # which reads a dump only with no append-only file
            store = stack.enter_context(closing(RedisServer(home, "--appendonly", "no"))).url
        stack.enter_context(unplugged_cameras())
        server = stack.enter_context(running_server(server_settings(store)))
        yield server, stack.enter_context(Client(server.address)), expected[request.param]


def test_events_cameras_clips_and_marks_open(opened):
    server, client, expected = opened
    events = [to_dict(event) for event in client.events()]
    assert len(events) >= len(expected["events"]) > 0
    for event, stored in zip(events, expected["events"], strict=False):
        assert event.items() >= stored.items()
    camera = client.get_stream("gate")
    assert (camera.url, camera.config.classes) == ("rtsp://***@camera.example/main", ["falling"])
    assert {clip.id for clip in client.clips.list()} == expected["clips"].keys()
    for id, seconds in expected["clips"].items():
        with av.open(io.BytesIO(b"".join(client.clips.read(id)))) as clip:
            assert list(clip.decode(video=0))[-1].time == pytest.approx(seconds, abs=0.1)
    assert get(server, "/api/marks") == expected["marks"]


def test_a_checkpoint_goes_on_as_if_nothing_had_happened(sample, opened):
    _, client, expected = opened
    earlier = [event for event in expected["events"] if event["stream"] == "broken"]
    assert earlier[-1]["kind"] == "started"
    point = ResumePoint(run=expected["run"], sequence=len(earlier))
    point.position_seconds = expected["cut"] / 4
    rest = features(np.load(sample / "features.npy")[expected["cut"] :])
    config = StreamConfig(id="broken", threshold=0.3)
    later = [to_dict(each) for each in client.push(config, rest, snippets=True, resume=point)]
    assert earlier[-1]["id"] in [message.get("id") for message in later]
    for found, wanted in zip(later, expected["later"], strict=True):
        for key in {"kind", "label", "start_seconds", "end_seconds", "scores"} & wanted.keys():
            assert found[key] == pytest.approx(wanted[key], abs=0.01)

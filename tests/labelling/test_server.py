"""The page's server, as other sites and faulty clients meet it."""

import json
import os
import socket
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from typer.testing import CliRunner

from ontal.cli.main import app
from tests.service.processes import children

ANSWER = {"video": "a", "seconds": 0.5, "old": None, "new": ["background"]}


class Api:
    def __init__(self, url):
        self.address = urlsplit(url).netloc
        self.base = f"/api/{json.loads(self.call('/api/about')[1])['key']}/"

    def call(self, path, body=None, **headers):
        connection = HTTPConnection(self.address, timeout=60)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        path = path if path.startswith("/") else self.base + path
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def test_other_sites_and_bad_requests_change_nothing(label, folder):
    labeller = label(folder)
    api = Api(labeller.url)
    for headers in (
        {"Host": "rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "same-site"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert api.call("answer", ANSWER, **headers)[0] == 403
        assert api.call("loop?video=a&seconds=0.5", **headers)[0] == 403
    assert api.call("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200

    for body in (b"\xff{", [], {}, ANSWER | {"video": "../a"}, ANSWER | {"seconds": 0.6}):
        assert api.call("answer", body)[0] == 400
    for labels in (["unknown"], ["background", "unknown"]):
        assert "no class" in json.loads(api.call("answer", ANSWER | {"new": labels})[1])["refusal"]
    assert api.call("loop?video=a&seconds=nan")[0] == 400
    assert api.call("training", {"name": "a", "backbone": "/a/path"})[0] == 400
    assert "cannot be a model's name" in api.call("training", {"name": "my model"})[1]
    assert api.call("/api/another-folder/answer", ANSWER)[0] == 503
    assert not (folder / "labels.csv").exists()

    assert api.call("answer", ANSWER, Origin=labeller.url.rstrip("/"))[0] == 200
    assert (folder / "labels.csv").read_text().endswith("\na,0.5,background\n")


def test_training_can_be_stopped_and_ends_with_the_command(label, folder):
    labeller = label(folder)
    api, pid = Api(labeller.url), labeller.process.pid

    def start():
        assert json.loads(api.call("training", {"name": "a"})[1])["status"] == "running"
        while not children(pid):
            time.sleep(0.01)
        return children(pid)[0]

    start()
    assert api.call("training", {"name": "b"}) == (400, "Training is under way already.")
    assert json.loads(api.call("stop-training", {})[1])["status"] == "stopped"
    assert not children(pid)
    child = start()
    labeller.process.terminate()
    assert labeller.process.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_mistakes_get_one_sentence(folder, tmp_path):
    def error(*arguments):
        result = CliRunner().invoke(app, ["label", *map(str, arguments)])
        assert result.exit_code == 1, result.output
        return result.stderr.splitlines()[-1]

    assert "not both" in error(folder, "--interval", 1, "--budget", 5)
    assert "A crop is four fractions" in error(folder, "--crop", "left")
    assert "more than 1,000,000 frames" in error(folder, "--interval", 1e-6)
    assert "meaning of its own" in error(folder, "--classes", "Background")
    segments = tmp_path / "segments.csv"
    segments.write_text(text := "video_id,start,end,action_label\na,1,2,fall\n")
    assert "cannot be added to" in error(folder, "--labels", segments)
    assert segments.read_text() == text
    assert "Cannot write" in error(folder, "--labels", segments / "labels.csv")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in error(folder, "--port", taken.getsockname()[1])
    (tmp_path / "rows").mkdir()
    np.save(tmp_path / "rows" / "a.npy", np.zeros((4, 4)))
    assert "no pictures" in error(tmp_path / "rows")

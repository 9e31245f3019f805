"""serve, detect, streams and watch, as a user runs them."""

import json
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import grpc
import numpy as np
import pytest

from ontal_client import Client, features, video
from ontal_models.errors import InputError
from ontal_models.evaluation.predictions import read_results
from tests.drawn_videos import write_video
from tests.service.expectations import (
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
    snippets,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.live_sources import free_ports
from tests.service.processes import worker_hosts, workers
from tests.service.waiting import wait_for


def rows_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def launch(stack):
    def start(*arguments):
        command = [sys.executable, "-m", "ontal", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(process.kill)
        return process

    return start


def test_detect_takes_folders_features_and_urls(ontal, registry, clip, rows, http_camera, tmp_path):
    (tmp_path / "footage").mkdir()
    shutil.copy(clip, tmp_path / "footage" / "door.mp4")
    np.save(tmp_path / "footage" / "sensor.npy", rows(400).astype(np.float16))
    output = tmp_path / "found.json"
    arguments = "detect", tmp_path / "footage", "--model", "tiny", "--json"
    result = ontal(*arguments, "--output", output)
    assert result.exit_code == 0, result.output
    results, threshold = read_results(output), registry.resolve("tiny").threshold
    assert results.video_ids == ["door", "sensor"]
    scores = sorted(prediction.score for prediction in results.predictions)
    shown = sorted(row["score"] for row in rows_of(result) if row["kind"] == "completed")
    assert scores[0] < threshold <= scores[-1]
    assert shown == [score for score in scores if score >= threshold]
    assert all(prediction.emitted_seconds for prediction in results.predictions)

    ontal(*arguments, "--output", output, "--threshold", threshold, "--classes", "a")
    kept = read_results(output).predictions
    assert all(each.label == "a" and each.score >= threshold for each in kept)

    url = http_camera(body=write_video(tmp_path / "remote.mkv", seconds=3).read_bytes()).url
    result = ontal("detect", url, "--model", "tiny", "--scores", "--json")
    assert sum(row["kind"] == "snippet" for row in rows_of(result)) == 12


def test_detect_offline(ontal, registry, clip, rows, tmp_path):
    np.save(tmp_path / "sensor.npy", rows())
    sources, output = (clip, tmp_path / "sensor.npy"), tmp_path / "found.json"
    result = ontal("detect", *sources, "--model", "tiny", "--offline", "--output", output)
    assert result.exit_code == 0, result.output
    assert {each.video_id for each in read_results(output).predictions} == {"clip", "sensor"}


def test_one_bad_file_does_not_cost_the_others(ontal, registry, clip, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    np.save(tmp_path / "narrow.npy", np.zeros((9, 3)))
    sources = tmp_path / "notes.mp4", tmp_path / "narrow.npy", clip
    result = ontal("detect", *sources, "--model", "tiny", "--output", tmp_path / "found.json")
    assert result.exit_code == 1
    assert "notes.mp4 is not a video" in result.stderr
    assert "narrow.npy: tiny@1 takes features of width" in result.stderr
    assert read_results(tmp_path / "found.json").video_ids == ["clip"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a model"),
        (["--model", "nonsense"], "nonsense"),
        (["--model", "tiny", "--classes", "c"], "no class 'c'"),
        (["--model", "tiny", "--threshold", "high"], "SCORE or CLASS=SCORE"),
        (["--model", "tiny", "--threshold", "a=7"], "from 0 to 1"),
        (["--model", "tiny", "--offline", "--early"], "cannot go with"),
        (["--model", "tiny", "absent.mp4"], "does not exist"),
        (["--model", "tiny", "--output", "absent/found.json"], "not a folder"),
        (["--server", "closed"], "Cannot reach a server"),
    ],
)
def test_a_mistake_gets_one_sentence(ontal, registry, clip, arguments, words):
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    result = ontal("detect", clip, *(closed if each == "closed" else each for each in arguments))
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in line


def test_ctrl_c_keeps_a_cameras_instances_and_cuts_a_file(
    serve, launch, http_camera, clip, slow_backbone, tmp_path
):
    sources, output = (http_camera().url, clip), tmp_path / "found.json"
    server = "--server", serve().server.address
    slow_backbone(0.2)
    detecting = launch("detect", *sources, *server, "--threshold", 0, "--output", output)
    next(line for line in detecting.stdout if line.startswith("http") and "completed" in line)
    detecting.send_signal(signal.SIGINT)
    assert "clip.mp4: It was interrupted." in detecting.communicate()[1]
    [camera] = read_results(output).video_ids
    assert camera.startswith("http://***@127.0.0.1")
    assert read_results(output).predictions


def test_streams_and_watch(serve, ontal, launch, http_camera):
    server = "--server", serve().server.address
    watching = launch("watch", "--stream", "[b]door", "--json", *server)
    assert "Watching" in watching.stderr.readline()
    options = "--threshold", "a=0.7", "--crop", "0,0,1,0.5", "--early", *server
    assert ontal("streams", "add", "[b]door", "-", *options, input=http_camera().url).exit_code == 0
    event = json.loads(watching.stdout.readline())
    assert (event["stream"], event["kind"], event["model"]) == ("[b]door", "online", "tiny@1")
    assert "[b]door  online  tiny@1  software" in ontal("streams", "list", *server).stdout
    [listed] = rows_of(ontal("streams", "list", "--json", *server))
    assert listed["config"]["class_thresholds"] == {"a": 0.7}
    assert ontal("streams", "remove", "[b]door", *server).exit_code == 0
    assert "no stream '[b]door'" in ontal("streams", "remove", "[b]door", *server).stderr


def test_adding_a_camera_that_is_not_there_says_so(serve, ontal):
    server = "--server", serve().server.address
    added = ontal("streams", "add", "typo", f"http://127.0.0.1:{free_ports(1)[0]}/", *server)
    assert added.exit_code == 0 and "typo  offline" in added.stdout
    assert "keeps trying" in added.stderr
    watched = wait_for(lambda: ontal("watch", "--no-follow", *server).stdout)
    assert abs(datetime.fromisoformat(watched[:19]).timestamp() - time.time()) < 600


def test_listing_goes_by_pages(client, http_camera, monkeypatch):
    monkeypatch.setattr("ontal_client.client.PAGE_SIZE", 2)
    for id in "edcba":
        client.add_stream(everything(id), http_camera(mute=True).url)
    assert [stream.config.id for stream in client.list_streams()] == list("abcde")


def test_sigterm_drains_and_the_run_resumes(launch, serve, clip, rows):
    server = launch("serve", "--model", "tiny", "--port", 0, "--precision", "fp32")
    address = next(line for line in server.stderr if "Listening" in line).split()[-1]
    requests, vectors = list(one_by_one(video(clip))), list(features(rows()))
    with Client(address, reconnect_seconds=0) as client:
        subscription = client.watch(["video"])
        feeds = Feed(client, everything("video")), Feed(client, everything("features"))
        feeds[0].send(requests[:160], until_snippets=25)
        feeds[1].send(vectors[:50], until_snippets=50)
        helpers = [*worker_hosts(server.pid), *workers(server.pid)]
        server.send_signal(signal.SIGTERM)
        watched = []
        with refused("UNAVAILABLE", "stopping"):
            watched.extend(subscription)
    assert server.wait() == 0
    assert "Traceback" not in server.stderr.read()
    assert len(helpers) == 2
    wait_for(lambda: not any(map(is_running, helpers)))

    client = serve().client
    for feed, again, seconds in zip(feeds, (requests, vectors[50:]), (12, 30), strict=True):
        assert_well_formed(before := feed.join())
        assert feed.error.code == grpc.StatusCode.UNAVAILABLE
        config = everything(before[0].stream)
        after = list(client.push(config, again, snippets=True, resume=feed.error.resume))
        assert_well_formed(before + after)
        assert (covered_seconds(before + after), gaps(after)) == (seconds, [])
        assert {m.run for m in after if m not in snippets(after)} == {feed.push.opened.run}
    assert watched == feeds[0].events()


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


def test_a_port_in_use_is_refused(serve):
    port = int(serve().server.address.rpartition(":")[2])
    with pytest.raises(InputError, match="another program"):
        serve(port=port)
    with pytest.raises(InputError, match="another program"):
        serve(http_port=port)


def test_commands_that_run_no_network_do_without_torch():
    modules = "ontal.cli.main, ontal.cli.detecting.online, ontal.registry, ontal.labelling.server"
    script = f"import sys, {modules}; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_the_client_needs_only_grpc_and_protobuf():
    script = "import sys, ontal_client; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "grpc" in loaded
    assert not {"ontal", "ontal_models", "torch", "numpy", "av"} & set(loaded)

"""The page's calls, without a browser."""

import csv
import io
import json
import shutil
import socket
from contextlib import closing
from dataclasses import replace

import av
import pytest

from ontal.cli import serve as serve_command
from ontal.marks import Marks, point_times, with_marks
from ontal.settings import ServerSettings
from ontal_client import COMPLETED, StreamConfig, to_dict, video
from ontal_client.v1.clips_pb2 import Clip
from ontal_models.devices import choose_device
from ontal_models.labels.records import Labels, Point, Segment
from ontal_models.training.preparation import Job
from ontal_models.video.crop import Crop
from tests.clips.fetching import clips_of, completed, contents
from tests.drawn_videos import write_video
from tests.web.calls import TOKENS, call, get, made_up, store_events

ROLES = {
    ("GET", "/api/about"): "read",
    ("GET", "/api/events/older"): "read",
    ("GET", "/api/events/newer"): "read",
    ("GET", "/api/events.csv"): "read",
    ("GET", "/api/models"): "read",
    ("GET", "/api/marks"): "read",
    ("POST", "/api/pictures"): "read",
    ("POST", "/api/detections"): "push",
    ("POST", "/api/streams"): "admin",
    ("DELETE", "/api/streams"): "admin",
    ("POST", "/api/promotions"): "admin",
    ("POST", "/api/marks"): "admin",
}


def test_each_call_needs_its_role_and_refuses_nonsense_in_a_sentence(serve):
    server = serve(http_port=0, **TOKENS).server
    assert call(server, "GET", "/").status == call(server, "GET", "/static/main.js").status == 200
    assert call(server, "GET", "/api/live").status == 401
    for (method, path), needed in ROLES.items():
        assert call(server, method, path).status == 401
        for role in ("read", "push", "admin"):
            headers = {"Authorization": f"Bearer {TOKENS[f'{role}_token']}"}
            for body in (b"\xff{", b"[" * 100_000, b'{"id": 3}', b"[]", b"3"):
                status = call(server, method, path, body, headers).status
                assert status in ((200, 400, 404) if role in (needed, "admin") else (403,)), path


def test_another_site_is_refused(serve):
    server = serve(http_port=0).server
    foreign = (
        {"Origin": "http://localhost:1"},
        {"Host": "site.test"},
        {"Sec-Fetch-Site": "same-site"},
    )
    for method, path in [*ROLES, ("GET", "/api/live"), ("GET", "/")]:
        assert {call(server, method, path, None, each).status for each in foreign} == {403}
    assert call(server, "GET", "/api/about", None, {"Origin": server.http_url}).status == 200


def test_the_feed_is_the_log_backwards(store_url, serve):
    store_events(store_url, made_up(2500))
    served = serve(store=store_url, http_port=0)
    middle = list(served.client.events())[1500].store_time
    for conditions in (
        {},
        {"streams": ["a", "c"], "min_score": 0.5},
        {"classes": ["wave"], "min_score": 0.99},
        {"streams": ["nobody"]},
        {"since": middle.ToJsonString()},
        {"until": middle.ToJsonString()},
    ):
        page, found = {"cursor": "", "has_more": True}, []
        while page["has_more"]:
            page = get(served.server, "/api/events/older", cursor=page["cursor"], filter=conditions)
            found += page["events"]
        assert found[::-1] == get(served.server, "/api/events.json", filter=conditions)
        if not conditions:
            assert found[::-1] == list(map(to_dict, served.client.events()))
            assert len(found) == 2500


def test_names_stay_text_in_csv(serve, home):
    names = ["=1+1", '@a,"b"', "-2", "porte d'entrée"]
    store_events(home / "events.db", made_up(4, names, ["+cmd"]))
    text = call(serve(http_port=0).server, "GET", "/api/events.csv").text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["stream"] for row in rows] == ["'=1+1", '\'@a,"b"', "'-2", "porte d'entrée"]
    assert {row["label"] for row in rows} == {"'+cmd"}


def test_a_dropped_video_gives_what_a_push_does(serve, clip):
    served = serve(http_port=0)
    answer = call(served.server, "POST", "/api/detections", clip.read_bytes(), config={"id": "x"})
    *lines, last = map(json.loads, answer.text.splitlines())
    dropped = [line["event"] for line in lines if line.get("event", {}).get("kind") == "completed"]
    pushed = [
        e for e in served.client.push(StreamConfig(id="y"), video(clip)) if e.kind == COMPLETED
    ]
    assert last == {"done": True}
    assert pushed
    assert [e["end_seconds"] for e in dropped] == pytest.approx(
        [e.end_seconds for e in pushed], abs=1e-3
    )
    refused = call(served.server, "POST", "/api/detections", b"words", config={"id": "notes.txt"})
    assert refused.status == 400
    assert refused.text.startswith("notes.txt ")


def test_a_mark_can_be_changed_and_taken_back(serve, clip):
    served = serve(http_port=0, clips=True)
    event = completed(served.client, clip, "../=yard")[1]
    [cut], marks = clips_of(served.client, [event]), Marks("tiny")

    def mark(label, model=event.model):
        body = {"id": event.id, "model": model, "label": label}
        return call(served.server, "POST", "/api/marks", body).status

    assert mark(event.label, model="../tiny") == 400
    for label in (event.label, "background"):
        assert mark(label) == 200
        assert get(served.server, "/api/marks") == {event.id: label}
        assert {point.label for point in marks.points()} == {label}
    assert (marks.folder / f"yard_{event.id}.mp4").read_bytes() == contents(served.client, cut)
    for point in marks.points():
        assert event.start_seconds < cut.start_seconds + point.seconds < event.end_seconds
    assert mark(None) == 200
    assert get(served.server, "/api/marks") == {}
    assert not list(marks.folder.glob("*.mp4"))


def test_points_keep_to_what_the_clip_shows():
    late = Clip(action_start_seconds=0, action_end_seconds=105, start_seconds=100, end_seconds=107)
    assert point_times(late) == [1.5, 2.5, 3.5]


def test_serve_finds_a_port_for_the_page_and_cuts_clips(monkeypatch):
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(serve_command, "USUAL_HTTP_PORT", port)
        assert serve_command.with_page(ServerSettings()) == ServerSettings(http_port=0, clips=True)
    assert serve_command.with_page(ServerSettings()).http_port == port
    stated = ServerSettings(http_port=9, clips=False)
    assert serve_command.with_page(stated) == stated


def test_the_demo_finds_actions_by_name_in_a_video(ontal, tiny_preview, tmp_path):
    path = write_video(tmp_path / "mine.mp4", seconds=1)
    result = ontal("demo", path, "--actions", "sitting, walking")
    assert result.exit_code == 0, result.output
    assert "Watch at http://127.0.0.1:" in result.stderr
    assert result.stdout.splitlines()[-1].startswith("Actions found: ")
    assert "go together" in ontal("demo", path).stderr


def test_training_leaves_out_marks_that_do_not_fit_its_labels(recipe, clip, caplog):
    marks, compute = Marks("yard"), choose_device("cpu", "fp32")
    marks.folder.mkdir(parents=True)
    for label in ("fall", "renamed"):
        cut = Clip(id=label, stream="gate", action_end_seconds=2, end_seconds=12)
        shutil.copy(clip, marks.footage(cut))
        marks.set(cut, label)
    points = Job("yard", Labels.collect([Point("own", 1, "fall")]), {}, recipe)
    job, added = with_marks(points, compute)
    assert (added, list(job.recordings), job.labels.classes) == (
        1,
        ["gate_fall"],
        points.labels.classes,
    )
    assert "renamed" in caplog.text
    segments = Job("yard", Labels.collect([Segment("own", 1, 2, "fall")]), {}, recipe)
    assert with_marks(segments, compute) == (segments, 0)
    assert "only with points" in caplog.text


def test_a_mark_shows_and_trains_on_its_streams_own_crop(serve, clip, recipe):
    served, compute = serve(http_port=0, clips=True), choose_device("cpu", "fp32")
    events = served.client.push(StreamConfig(id="yard", crop="0.5,0,1,0.5"), video(clip))
    event = [each for each in events if each.has_clip][1]
    [cut], marks = clips_of(served.client, [event]), Marks("tiny")
    body = {"id": event.id, "model": event.model, "label": "a"}
    assert call(served.server, "POST", "/api/marks", body).status == 200
    assert get(served.server, "/api/marks") == {event.id: "a"}

    def first_picture(source):
        with av.open(source) as file:
            return next(file.decode(video=0)).to_ndarray(format="rgb24").astype(int)

    whole = first_picture(io.BytesIO(contents(served.client, cut)))
    assert abs(first_picture(str(marks.footage(cut))) - whole[:32, 48:]).mean() < 4
    job = Job("tiny", Labels.collect([Point("own", 1, "a")]), {}, recipe)
    [plain], [with_another_crop] = (
        with_marks(replace(job, crop=crop), compute)[0].recordings.values()
        for crop in (None, Crop(0, 0.5, 0.5, 1))
    )
    assert (plain.open() == with_another_crop.open()).all()

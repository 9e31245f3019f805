"""Makes a sample of everything that ontal stores, from the demo's scene: `make samples`.

It writes a new folder beside the older ones. The backbone is tiny and random, to keep them small.
"""

import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ontal.demo.scene import ACTIONS, Scene
from ontal.labelling.answers import Answers
from ontal.server import running_server
from ontal.settings import ServerSettings
from ontal_client import COMPLETED, STARTED, Client, StreamConfig, features, to_dict, video
from ontal_models.backbones.reading import FeatureReader
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.labels.point_file import Frame
from ontal_models.labels.reading import read_labels
from ontal_models.labels.records import BACKGROUND
from ontal_models.oat.shape import NetworkShape
from ontal_models.registry.carrying import export_model, import_folder
from ontal_models.registry.store import Registry
from ontal_models.training.pipeline import train_model
from ontal_models.training.preparation import FeatureChoice, prepare_job
from ontal_models.training.settings import choose_settings
from tests.service.feeds import Feed
from tests.service.redis_server import RedisServer
from tests.service.waiting import wait_for
from tests.tiny_backbones import tiny_xclip
from tests.web.calls import call

SAMPLES = Path(__file__).parent
TRAINING_SCENES = [Scene.invent(seed, 16) for seed in range(1, 7)]
UNSEEN_SCENE = Scene.invent(0, 12)
CAMERA_URL = "rtsp://viewer:secret@camera.example/main"
CPU = choose_device("cpu", "fp32")


def server_settings(store, **others):
    """Nothing may expire, however old the sample or slow the machine."""
    lasting = {"retention_days": 36500, "resume_seconds": 3600, "checkpoint_seconds": 0}
    basics = {"model": "yard", "port": 0, "http_port": 0, "device": "cpu", "precision": "fp32"}
    return ServerSettings(store=str(store), clips=True, **basics | lasting | others)


def unplugged_cameras():
    return patch("ontal.ingest.supervisor.check_destination", side_effect=InputError("Unplugged."))


def write_labels(path):
    """As the labelling page does, with the answers that the scenes were drawn from."""
    answers = Answers(path, [scene.name for scene in TRAINING_SCENES])
    with answers.locked():
        for action in ACTIONS:
            answers.add_class(action)
        for scene in TRAINING_SCENES:
            for second in range(int(scene.seconds)):
                shown = [
                    a.label for a in scene.actions if a.start_seconds <= second < a.end_seconds
                ]
                answers.change(Frame(scene.name, second), None, shown or [BACKGROUND])
        answers.change(Frame("yard-1", 0.5), None, [])  # a skip
    return Counter(label for labels in answers.points.answers.values() for label in labels)


def train(labels, scratch):
    (videos := scratch / "videos").mkdir()
    for scene in TRAINING_SCENES:
        scene.write(videos)
    choice = FeatureChoice(str(tiny_xclip(scratch / "backbone")))
    job = prepare_job("yard", videos, read_labels(labels), choice, CPU, scratch / "features")
    usual = choose_settings(updates=200)
    shape = NetworkShape(width=16, feed_forward=16, dilations=(1, 2), decoder_layers=1)
    teacher, student = replace(usual.teacher, width=8), replace(usual.student, shape=shape)
    model = train_model(job, replace(usual, teacher=teacher, student=student, folds=2), CPU).model
    model.manifest = model.manifest.model_copy(update={"backbone_source": "random weights"})
    return model


def fill_store(store, footage, rows, copy_store):
    """A whole push with its clips and a mark, a camera, and a push in the middle of an action."""
    settings = server_settings(store, clip_pre_roll_seconds=0, clip_post_roll_seconds=0)
    with unplugged_cameras(), running_server(settings) as server, Client(server.address) as client:
        whole = list(client.push(StreamConfig(id="whole", threshold=0.3), video(footage)))
        completed = [event for event in whole if event.kind == COMPLETED]
        clips = [client.clips.get(event.id, wait_seconds=60) for event in completed]
        mark = {"id": clips[0].id, "model": "yard@1", "label": clips[0].label}
        assert call(server, "POST", "/api/marks", mark).status == 200
        client.add_stream(StreamConfig(id="gate", classes=["falling"]), CAMERA_URL)
        wait_for(lambda: list(client.events(["gate"])))

        broken = Feed(client, StreamConfig(id="broken", threshold=0.3))
        started = next(event for event in whole if event.kind == STARTED)
        cut = round(started.emitted_seconds * 4) + 1
        broken.send(features(rows[:cut]), until_snippets=cut)
        stored = list(client.events())
        copy_store()
        broken.send(features(rows[cut:]))
        later = broken.end()[len([e for e in stored if e.stream == "broken"]) + cut :]
    return {
        "events": [to_dict(event) for event in stored],
        "clips": {clip.id: clip.end_seconds - clip.start_seconds for clip in clips},
        "marks": {mark["id"]: mark["label"]},
        "run": broken.push.opened.run,
        "cut": cut,
        "later": [to_dict(message) for message in later],
    }


def make(folder, scratch):
    (folder / "labels").mkdir(parents=True)
    expected = {"labels": write_labels(folder / "labels" / "labels.csv")}
    model = train(folder / "labels" / "labels.csv", scratch)
    export_model(model, folder / "export")
    footage = UNSEEN_SCENE.write(scratch)
    rows = FeatureReader(model.manifest.recipe, CPU, scratch / "features").read(footage).features
    np.save(folder / "features.npy", rows)
    registry = Registry(folder / "models")
    registry.publish(import_folder(folder / "export", "yard", registry))
    os.environ["ONTAL_REGISTRY"] = str(registry.folder)

    def copy_sqlite():
        with closing(sqlite3.connect(scratch / "events.db")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "sqlite" / "events.db")])

    def copy_redis():
        redis.connect().save()
        shutil.copy(scratch / "redis" / "dump.rdb", folder / "redis")

    with closing(RedisServer(scratch / "redis")) as redis:
        for name, store, copy_store in (
            ("sqlite", scratch / "events.db", copy_sqlite),
            ("redis", redis.url, copy_redis),
        ):
            (folder / name).mkdir()
            os.environ["ONTAL_HOME"] = str(folder / name)
            expected[name] = fill_store(store, footage, rows, copy_store)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for lock in list(folder.rglob("*.lock")):
        lock.unlink()


if __name__ == "__main__":
    number = len(list(SAMPLES.glob("[0-9]*"))) + 1
    with tempfile.TemporaryDirectory() as scratch, patch("socket.gethostname", lambda: "sample"):
        make(Path(scratch) / "sample", Path(scratch))
        print(shutil.move(Path(scratch) / "sample", SAMPLES / str(number)))

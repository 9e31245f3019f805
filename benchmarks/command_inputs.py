"""What `benchmarks.commands` runs the commands on. All of it is drawn or made up here."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.long_videos import repeat
from ontal.demo.scene import Scene
from ontal_models.evaluation.predictions import Prediction, write_results
from ontal_models.labels.formats import table
from ontal_models.labels.records import Labels, Point
from ontal_models.labels.samplers import regular_times
from ontal_models.labels.simulation import points_from_segments
from tests.drawn_videos import write_video
from tests.tiny_backbones import tiny_xclip
from tests.web.calls import made_up, store_events

SCENES, SCENE_SECONDS = 12, 24
CLASSES = [f"class-{number}" for number in range(20)]


def _scenes(folder: Path, count: int) -> None:
    folder.mkdir()
    for seed in range(count):
        scene = Scene.invent(seed, SCENE_SECONDS)

        def draw(seconds: float, *size: int, scene: Scene = scene) -> np.ndarray:
            return np.array(scene.draw(seconds).resize(size))

        write_video(folder / f"{seed}.mp4", SCENE_SECONDS, 8, 96, 72, draw=draw)


def _videos(folder: Path, count: int) -> None:
    """With a point label a second."""
    clips, actions = made(folder.parent, f"scenes-{SCENES}"), []
    folder.mkdir()
    for number in range(count):
        video, seed = f"yard{number}", number % SCENES
        repeat(clips / f"{seed}.mp4", folder / f"{video}.mp4", SCENE_SECONDS)
        actions += [replace(a, video_id=video) for a in Scene.invent(seed, SCENE_SECONDS).actions]
    truth = Labels.collect(actions)
    times = dict.fromkeys(truth.videos, regular_times(SCENE_SECONDS, 1))
    _write_labels(folder / "points.csv", points_from_segments(truth, times))


def _minutes(folder: Path, count: int) -> None:
    folder.mkdir()
    repeat(made(folder.parent, f"scenes-{SCENES}") / "0.mp4", folder / "long.mp4", 60 * count)


def _points(path: Path, count: int) -> None:
    points = (Point(f"video{n // 600}", n % 600 + 0.5, CLASSES[n % 20]) for n in range(count))
    _write_labels(path, Labels.collect(points))


def _predictions(folder: Path, count: int) -> None:
    """Ten for each true instance, and 15 of those in each video, as in THUMOS'14."""
    rng, database, predictions = np.random.default_rng(0), {}, []
    for number in range(count // 10):
        video, start, label = f"video{number // 15}", 10 + number % 15 * 10, rng.choice(CLASSES)
        entry = database.setdefault(video, {"duration": 170, "annotations": []})
        entry["annotations"].append({"label": label, "segment": [start, start + 5]})
        for early, late, score in rng.uniform((-3, 3, 0), (2, 8, 1), (10, 3)):
            span = start + early, start + late
            predictions.append(Prediction(video, *span, label, score, span[1]))
    folder.mkdir()
    (folder / "truth.json").write_text(json.dumps({"database": database}))
    write_results(folder / "found.json", predictions, database)


def _events(path: Path, count: int) -> None:
    store_events(path, made_up(count, [f"camera-{number}" for number in range(200)]))


def _write_labels(path: Path, labels: Labels) -> None:
    with path.open("w") as file:
        table.write(labels, file)


MAKERS: dict[str, Callable[[Path, int], object]] = {
    "backbone": tiny_xclip,
    "scenes": _scenes,
    "videos": _videos,
    "minutes": _minutes,
    "points": _points,
    "predictions": _predictions,
    "events": _events,
}


def made(work: Path, name: str) -> Path:
    """`name` is a kind and a count, such as videos-12. What is in `work` already is used again."""
    kind, _, count = name.partition("-")
    if not (work / name).exists():
        MAKERS[kind](work / name, int(count))
    return work / name

"""The files, models and backbones that samples take for granted. All are tiny."""

import json
import shutil

import numpy as np

from ontal_models.backbones.recipe import DEFAULT_BACKBONE, resolve_recipe
from ontal_models.registry.store import Registry
from tests.docs.pages import ROOT
from tests.drawn_videos import write_video
from tests.prompts.tiny_text import tiny_xclip_with_text
from tests.service.models import publish_tiny

SECONDS = 12
ACTIONS = (1, 3, "falling"), (4, 6, "lying"), (8, 10, "falling")
SUBSETS = {"a": "train", "b": "train", "c": "val", "d": "val", "e": "test"}


def write_hub_cache(folder):
    """The tiny X-CLIP under each backbone's name."""
    for name in (DEFAULT_BACKBONE, "microsoft/resnet-18"):
        repository, commit = folder / f"models--{name.replace('/', '--')}", "0" * 40
        tiny_xclip_with_text(repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)


def write_props(folder, certificate_folder):
    for name in ("clients", "deploy"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns(".env", "falls"))
    for name in ("constraints.txt", "ontal.sample.toml"):
        shutil.copy(ROOT / name, folder)
    for name, source in {"server.crt": "cert", "server.key": "key", "ca.crt": "cert"}.items():
        shutil.copy(certificate_folder / f"{source}.pem", folder / name)
    _write_recordings(folder)
    _write_labels(folder)
    registry, recipe = Registry(folder / "home" / "models"), resolve_recipe()
    for seed in range(2):
        publish_tiny(registry, recipe, "falls", seed, ("falling", "lying"))
    publish_tiny(registry, recipe, "basketball", 0, ("dunk", "shot"))


def _write_recordings(folder):
    video = write_video(folder / "my.mp4", SECONDS, fps=8, keyframe_interval=4)
    shutil.copy(video, folder / "hall.mp4")
    write_video(folder / "phone.mov", 0.5, prepare=_tag_colours)
    for name in ("videos", "footage", "features"):
        (folder / name).mkdir()
    shutil.copy(video, folder / "footage" / "e.mp4")
    for seed, id in enumerate(SUBSETS):
        shutil.copy(video, folder / "videos" / f"{id}.mp4")
        rows = np.random.default_rng(seed).normal(size=(5 * SECONDS, 16))
        np.save(folder / "features" / f"{id}.npy", rows.astype(np.float32))


def _tag_colours(track):
    track.codec_context.colorspace = track.codec_context.color_range = 1  # BT.709, limited


def _write_labels(folder):
    annotations = [{"label": label, "segment": [start, end]} for start, end, label in ACTIONS]
    database = {
        id: {"subset": subset, "duration": SECONDS, "annotations": annotations}
        for id, subset in SUBSETS.items()
    }
    for name in ("segments.json", "thumos14.json"):
        (folder / name).write_text(json.dumps({"database": database}))
    labels = {second: label for start, end, label in ACTIONS for second in range(start, end)}
    rows = [f"{id},{t + 0.5},{labels.get(t, 'background')}" for id in "ab" for t in range(SECONDS)]
    (folder / "points.csv").write_text("\n".join(["video_id,timestamp,action_label", *rows]))

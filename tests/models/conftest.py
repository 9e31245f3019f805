"""Made-up features in which each action raises a few channels, and models trained on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.labels.records import Labels, Segment
from ontal_models.labels.samplers import regular_times
from ontal_models.labels.simulation import points_from_segments
from ontal_models.oat.detections import StreamOptions
from ontal_models.training.pipeline import train_model
from ontal_models.training.preparation import FeatureChoice, prepare_job
from ontal_models.training.settings import choose_settings

STRIDE = 0.25
CLASSES = ("kick", "wave")
CPU = choose_device("cpu", "fp32")


def features_showing(actions, seconds, seed=0):
    """`actions` are (start, end, label)."""
    features = np.random.default_rng(seed).normal(0, 0.4, (round(seconds / STRIDE), 12))
    middles = (np.arange(len(features)) + 0.5) * STRIDE
    for start, end, label in actions:
        first = 4 * CLASSES.index(label)
        features[(middles >= start) & (middles < end), first : first + 4] += 1
    return features.astype(np.float32)


@dataclass
class Footage:
    folder: Path
    truth: Labels
    points: Labels


def make_footage(folder, videos=8, seconds=60, seed=0):
    """The two classes come and go independently, so they sometimes overlap."""
    rng = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    segments = []
    for video in range(videos):
        actions = []
        for label in CLASSES:
            start = rng.uniform(0, 6)
            while (end := start + rng.uniform(1.2, 3)) < seconds:
                actions.append((start, end, label))
                start = end + rng.uniform(2, 9)
        np.save(folder / f"take{video}.npy", features_showing(actions, seconds, seed + video))
        segments += [Segment(f"take{video}", *action) for action in actions]
    truth = Labels.collect(segments)
    times = dict.fromkeys(truth.videos, regular_times(seconds, 1))
    return Footage(folder, truth, points_from_segments(truth, times))


def train(footage, labels, settings):
    choice = FeatureChoice(stride_seconds=STRIDE)
    job = prepare_job("made-up", footage.folder, labels, choice, CPU, footage.folder / ".cache")
    return train_model(job, settings, CPU).model


def run(model, features, options=None, flush=True):
    detector = Detector(model, CPU)
    slot = detector.open(options or StreamOptions())
    steps = [detector.step([slot], row[None])[0] for row in torch.as_tensor(features)]
    events = [event for step in steps for event in step.detections]
    return events + detector.close(slot) if flush else events


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    return make_footage(tmp_path_factory.mktemp("footage"))


@pytest.fixture(scope="session")
def trained(footage):
    """From points."""
    return train(footage, footage.points, choose_settings(updates=150))

"""The demo's model, trained as a user's would be: from videos and one point label a second."""

from pathlib import Path

from ontal.demo.scene import Scene
from ontal_models.devices import Compute
from ontal_models.labels.records import Labels
from ontal_models.labels.samplers import regular_times
from ontal_models.labels.simulation import points_from_segments
from ontal_models.registry.model import Model
from ontal_models.training.optimisation import Progress
from ontal_models.training.pipeline import train_model
from ontal_models.training.preparation import FeatureChoice, prepare_job
from ontal_models.training.settings import TrainingSettings

NAME = "yard-demo"
BACKBONE = "microsoft/resnet-18"
VIDEOS, SECONDS = 12, 24


def train_on_scenes(folder: Path, compute: Compute, cache: Path, progress: Progress) -> Model:
    """Scenes 1 and up are for training, which leaves scene 0 unseen."""
    scenes = [Scene.invent(seed, SECONDS) for seed in range(1, VIDEOS + 1)]
    for count, scene in enumerate(scenes, 1):
        scene.write(folder)
        progress("Drawing videos", count / VIDEOS)
    truth = Labels.collect(action for scene in scenes for action in scene.actions)
    points = points_from_segments(truth, dict.fromkeys(truth.videos, regular_times(SECONDS, 1)))
    job = prepare_job(NAME, folder, points, FeatureChoice(BACKBONE), compute, cache, progress)
    return train_model(job, TrainingSettings(), compute, progress).model

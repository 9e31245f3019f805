"""The features of the recordings that a command was given, with a progress bar."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from ontal.settings import ComputeSettings, features_folder
from ontal_models.backbones.reading import FeatureReader
from ontal_models.devices import choose_device
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop


def features_of(
    paths: Sequence[Path], recipe: FeatureRecipe, compute: ComputeSettings, crop: Crop | None = None
) -> Iterator[np.ndarray]:
    device = choose_device(compute.device, compute.precision)
    reader = FeatureReader(recipe, device, features_folder(), crop)
    with closing(reader.read_ahead(paths)) as readings:
        console = Console(stderr=True)
        for each in track(
            readings, "Reading recordings", len(paths), console=console, transient=True
        ):
            yield each.result().features

"""The features of the recordings that a command was given, with a progress bar."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from ontal.settings import ComputeSettings, home
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.backbones.feature_files import load_features
from ontal_models.backbones.recipe import FeatureRecipe
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.files import is_feature_file


def features_of(
    paths: Sequence[Path], recipe: FeatureRecipe, compute: ComputeSettings, crop: Crop | None = None
) -> Iterator[np.ndarray]:
    extractor = None
    for path in track(paths, "Reading recordings", console=Console(stderr=True), transient=True):
        if is_feature_file(path):
            features = load_features(path)
        else:
            extractor = extractor or FeatureExtractor(
                recipe, choose_device(compute.device, compute.precision), home() / "features", crop
            )
            features = extractor.extract(path).features
        if features.shape[1] != recipe.width:
            raise InputError(
                f"{path} has features of width {features.shape[1]}, not {recipe.width}."
            )
        yield features

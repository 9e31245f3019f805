"""Features of recordings, whether they are videos or .npy files."""

from functools import cached_property
from pathlib import Path

from ontal_models.backbones.extraction import Extracted, FeatureExtractor, ProgressCallback
from ontal_models.backbones.feature_files import load_features
from ontal_models.backbones.recipe import FeatureRecipe
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.files import is_feature_file


class FeatureReader:
    def __init__(
        self, recipe: FeatureRecipe, compute: Compute, cache_folder: Path, crop: Crop | None = None
    ) -> None:
        self._recipe = recipe
        self._arguments = (recipe, compute, cache_folder, crop)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(*self._arguments)

    def read(self, path: Path, on_progress: ProgressCallback | None = None) -> Extracted:
        if not is_feature_file(path):
            return self._extractor.extract(path, on_progress)
        features = load_features(path)
        if features.shape[1] != self._recipe.width:
            raise InputError(
                f"{path} has features of width {features.shape[1]}, not {self._recipe.width}."
            )
        return Extracted(features, len(features) * self._recipe.stride_seconds)

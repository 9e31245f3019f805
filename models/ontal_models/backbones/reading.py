"""Features of recordings, whether they are videos or .npy files."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from ontal_models.backbones.extraction import FeatureExtractor, ProgressCallback
from ontal_models.backbones.feature_cache import NEEDED_SECONDS, Extracted
from ontal_models.backbones.feature_files import load_features
from ontal_models.cores import usable_cores
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop
from ontal_models.video.files import is_feature_file

# One decoder cannot keep a GPU busy, nor a light backbone.
FILES_AT_ONCE = min(8, usable_cores())
PROGRESS_SECONDS = 0.1


class FeatureReader:
    def __init__(
        self,
        recipe: FeatureRecipe,
        compute: Compute,
        cache_folder: Path,
        crop: Crop | None = None,
        needed_seconds: float = NEEDED_SECONDS,
    ) -> None:
        self._recipe = recipe
        self._extractor = FeatureExtractor(recipe, compute, cache_folder, crop, needed_seconds)

    def read(self, path: Path, on_progress: ProgressCallback | None = None) -> Extracted:
        if not is_feature_file(path):
            return self._extractor.extract(path, on_progress)
        features = load_features(path)
        if features.shape[1] != self._recipe.width:
            raise InputError(
                f"{path} has features of width {features.shape[1]}, not {self._recipe.width}."
            )
        return Extracted(features, len(features) * self._recipe.stride_seconds)

    def read_ahead(
        self, paths: Sequence[Path], on_progress: Callable[[float], None] = lambda done: None
    ) -> Generator[Future[Extracted]]:
        """Each recording in turn, once it is read or has failed. Close it to stop the reading."""
        shares, stopped = [0.0] * len(paths), threading.Event()

        def note(index: int, seconds: float, total: float | None) -> None:
            if stopped.is_set():
                raise CancelledError
            shares[index] = min(1, seconds / total) if total else 0

        ahead: deque[Future[Extracted]] = deque()
        threads = ThreadPoolExecutor(FILES_AT_ONCE, "decoder")
        try:
            for done in range(len(paths)):
                end = min(len(paths), done + 2 * FILES_AT_ONCE)
                for index in range(done + len(ahead), end):
                    ahead.append(threads.submit(self.read, paths[index], partial(note, index)))
                while wait([ahead[0]], PROGRESS_SECONDS).not_done:
                    on_progress((done + sum(shares[done:end])) / len(paths))
                on_progress((done + 1 + sum(shares[done + 1 : end])) / len(paths))
                yield ahead.popleft()
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)

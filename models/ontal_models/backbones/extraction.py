"""Features for whole files, cached by content and by everything that shapes them."""

import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import astuple
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np

from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.feature_cache import NEEDED_SECONDS, Extracted, Facts, FeatureCache
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop
from ontal_models.video.demuxing import Demuxer, open_file
from ontal_models.video.snippets import Gap, Snippet
from ontal_models.video.stream import SnippetStream
from ontal_models.video.truncation import CUT_SHORT

# Part of every key. Raise it when the files' layout, the sampling or the resizing changes.
CACHE_VERSION = 1

# Called with the seconds done, and the seconds in all where the container states them.
ProgressCallback = Callable[[float, float | None], None]


class FeatureExtractor:
    """Threads may share it. Each decodes for itself, and one more runs the backbone for all."""

    def __init__(
        self,
        recipe: FeatureRecipe,
        compute: Compute,
        cache_folder: Path,
        crop: Crop | None = None,
        needed_seconds: float = NEEDED_SECONDS,
    ) -> None:
        self._recipe = recipe
        self._compute = compute
        self._cache = FeatureCache(cache_folder, recipe.width, needed_seconds)
        self._crop = crop or Crop()
        self._device_thread = ThreadPoolExecutor(1, "backbone")

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded on the first miss, so that a warm cache needs no weights."""
        return Backbone(self._recipe, self._compute)

    def extract(self, path: Path, on_progress: ProgressCallback | None = None) -> Extracted:
        self._recipe.require_backbone()
        key = self._key(path)
        try:
            return self._cache.find(key) or self._cache.add(
                key, partial(self._write_rows, path, on_progress)
            )
        except OSError as error:
            folder = self._cache.folder
            raise InputError(f"Cannot keep features in {folder}: {error.strerror}.") from None

    def _key(self, path: Path) -> str:
        try:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{path} cannot be opened ({error.strerror}).") from None
        crop = [float(edge) for edge in astuple(self._crop)]
        settings = [CACHE_VERSION, self._recipe.model_dump(), crop, self._compute.precision]
        return hashlib.sha256(json.dumps([content, settings]).encode()).hexdigest()

    def _write_rows(
        self, path: Path, on_progress: ProgressCallback | None, file: IO[bytes]
    ) -> Facts:
        stream = SnippetStream(self._recipe, crop=self._crop, cuda_index=self._compute.cuda_index)
        with open_file(path) as video:
            backbone = self._device_thread.submit(lambda: self._backbone).result()
            rows = _RowWriter(file, backbone, self._device_thread)
            for result in _decode(video, stream):
                rows.add(result)
                if on_progress:
                    on_progress(stream.seconds, video.duration_seconds)
        rows.finish(round(stream.covered_seconds / self._recipe.stride_seconds), path)
        return Facts(rows.count, round(stream.seconds, 6), rows.gaps)


def _decode(video: Demuxer, stream: SnippetStream) -> Iterator[Snippet | Gap]:
    try:
        stream.configure(video.config)
        stated_seconds = 0.0
        for packet in video.packets():
            stated_seconds = packet.stated_seconds or stated_seconds
            yield from stream.push(packet)
        yield from stream.finish()
        if stated_seconds > stream.covered_seconds:
            yield Gap(stream.covered_seconds, stated_seconds, CUT_SHORT)
    except InputError as error:
        if video.name in str(error):
            raise
        raise type(error)(f"{video.name}: {error}") from None


class _RowWriter:
    """Embeds snippets in batches, and writes a row for every stride, also inside gaps."""

    def __init__(self, file: IO[bytes], backbone: Backbone, device_thread: Executor) -> None:
        self.count = 0
        self.gaps: list[Gap] = []
        self._file = file
        self._backbone = backbone
        self._device_thread = device_thread
        self._history = ClipHistory()
        self._waiting: list[Snippet] = []
        self._embedding: tuple[list[Snippet], Future[np.ndarray]] | None = None
        self._row = b""

    def add(self, result: Snippet | Gap) -> None:
        if isinstance(result, Gap):
            self.gaps.append(result)
            return
        self._waiting.append(result)
        if len(self._waiting) == self._backbone.batch_size:
            self._embed_waiting()

    def finish(self, count: int, path: Path) -> None:
        if self._waiting:
            self._embed_waiting()
        self._write_embedded()
        if not self._row:
            raise InputError(f"{path} is damaged from start to end.")
        self._repeat_row_until(count)

    def _embed_waiting(self) -> None:
        """Decoding goes on while the backbone works, but never more than a batch ahead."""
        self._write_embedded()
        snippets, self._waiting = self._waiting, []
        self._embedding = snippets, self._device_thread.submit(self._embed, snippets)

    def _embed(self, snippets: list[Snippet]) -> np.ndarray:
        return self._backbone.embed([self._history] * len(snippets), snippets).cpu().numpy()

    def _write_embedded(self) -> None:
        if self._embedding is None:
            return
        (snippets, features), self._embedding = self._embedding, None
        for snippet, feature in zip(snippets, features.result(), strict=True):
            self._row = feature.astype("<f4").tobytes()
            self._repeat_row_until(snippet.index + 1)

    def _repeat_row_until(self, count: int) -> None:
        while self.count < count:
            self._file.write(self._row)
            self.count += 1

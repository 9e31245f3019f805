"""Features for whole files, cached by content and by everything that shapes them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.recipe import FeatureRecipe
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.demuxing import Demuxer, open_file
from ontal_models.video.snippets import Gap, Snippet
from ontal_models.video.stream import SnippetStream

# Part of every key. Raise it when the files' layout, the sampling or the resizing changes.
CACHE_VERSION = 1

# Called with the seconds done, and the seconds in all where the container states them.
ProgressCallback = Callable[[float, float | None], None]


@dataclass(frozen=True)
class Extracted:
    features: np.ndarray  # float32 [snippets, width], memory-mapped from the cache
    duration_seconds: float
    gaps: tuple[Gap, ...] = ()  # their rows repeat the feature that follows, or the last one


class FeatureExtractor:
    def __init__(
        self, recipe: FeatureRecipe, compute: Compute, cache_folder: Path, crop: Crop | None = None
    ) -> None:
        recipe.require_backbone()
        self._recipe = recipe
        self._compute = compute
        self._cache_folder = cache_folder
        self._crop = crop or Crop()

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded on the first miss, so that a warm cache needs no weights."""
        return Backbone(self._recipe, self._compute)

    def extract(self, path: Path, on_progress: ProgressCallback | None = None) -> Extracted:
        entry = self._cache_folder / self._key(path)
        with suppress(OSError, ValueError, KeyError):  # absent or damaged
            return self._read(entry)
        try:
            self._write(entry, path, on_progress)
        except OSError as error:
            raise InputError(f"Cannot keep features in {entry.parent}: {error.strerror}.") from None
        return self._read(entry)

    def _key(self, path: Path) -> str:
        try:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{path} cannot be opened ({error.strerror}).") from None
        crop = [float(edge) for edge in astuple(self._crop)]
        settings = [CACHE_VERSION, self._recipe.model_dump(), crop, self._compute.precision]
        return hashlib.sha256(json.dumps([content, settings]).encode()).hexdigest()

    def _read(self, entry: Path) -> Extracted:
        facts = json.loads(entry.with_suffix(".json").read_bytes())
        shape = (facts["snippets"], self._recipe.width)
        features = np.memmap(entry.with_suffix(".f32"), "<f4", mode="r", shape=shape)
        gaps = tuple(Gap(**gap) for gap in facts["gaps"])
        return Extracted(features, facts["duration_seconds"], gaps)

    def _write(self, entry: Path, path: Path, on_progress: ProgressCallback | None) -> None:
        """Rows go straight to disk, and the entry appears only once it is whole."""
        self._cache_folder.mkdir(parents=True, exist_ok=True)
        stream = SnippetStream(self._recipe, crop=self._crop, cuda_index=self._compute.cuda_index)
        with open_file(path) as video, tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            rows_path, facts_path = Path(folder, "rows"), Path(folder, "facts")
            with rows_path.open("wb") as file:
                rows = _RowWriter(file, self._backbone)
                for result in _decode(video, stream):
                    rows.add(result)
                    if on_progress:
                        on_progress(stream.seconds, video.duration_seconds)
                rows.finish(round(stream.covered_seconds / self._recipe.stride_seconds), path)
            facts = {
                "snippets": rows.count,
                "duration_seconds": round(stream.seconds, 6),
                "gaps": [asdict(gap) for gap in rows.gaps],
            }
            facts_path.write_text(json.dumps(facts))
            rows_path.replace(entry.with_suffix(".f32"))
            facts_path.replace(entry.with_suffix(".json"))


def _decode(video: Demuxer, stream: SnippetStream) -> Iterator[Snippet | Gap]:
    try:
        stream.configure(video.config)
        for packet in video.packets():
            yield from stream.push(packet)
        yield from stream.finish()
    except InputError as error:
        if video.name in str(error):
            raise
        raise type(error)(f"{video.name}: {error}") from None


class _RowWriter:
    """Embeds snippets in batches, and writes a row for every stride, also inside gaps."""

    def __init__(self, file: IO[bytes], backbone: Backbone) -> None:
        self.count = 0
        self.gaps: list[Gap] = []
        self._file = file
        self._backbone = backbone
        self._history = ClipHistory()
        self._waiting: list[Snippet] = []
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
        if not self._row:
            raise InputError(f"{path} is damaged from start to end.")
        self._repeat_row_until(count)
        self._file.flush()
        os.fsync(self._file.fileno())

    def _embed_waiting(self) -> None:
        snippets, self._waiting = self._waiting, []
        features = self._backbone.embed([self._history] * len(snippets), snippets)
        for snippet, feature in zip(snippets, features.cpu().numpy(), strict=True):
            self._row = feature.astype("<f4").tobytes()
            self._repeat_row_until(snippet.index + 1)

    def _repeat_row_until(self, count: int) -> None:
        while self.count < count:
            self._file.write(self._row)
            self.count += 1

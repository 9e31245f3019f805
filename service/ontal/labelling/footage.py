"""The folder's videos, and the threads that decode them."""

import asyncio
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ontal.labelling.keyframes import KeyframeIndex
from ontal.labelling.loops import Loop, LoopReader, NoPicture
from ontal_models.cores import usable_cores
from ontal_models.errors import InputError
from ontal_models.labels.point_file import Frame
from ontal_models.labels.values import parse_name
from ontal_models.video.crop import Crop
from ontal_models.video.files import find_recordings, is_feature_file

THREADS = min(4, usable_cores())
# Frames this close go to one thread, which decodes on from one to the next.
STRETCH_SECONDS = 16


def open_videos(
    folder: Path, cache_folder: Path, on_progress: Callable[[float], None] = lambda done: None
) -> tuple[dict[str, KeyframeIndex], list[str]]:
    """The videos that can be labelled, by id, and a sentence for each that cannot."""
    paths = [path for path in find_recordings(folder).values() if not is_feature_file(path)]
    if not paths:
        raise InputError(f"{folder} holds only .npy features, which have no pictures to label.")
    videos, problems = {}, []
    for count, path in enumerate(paths):
        on_progress(count / len(paths))
        try:
            _check_name(path)
            videos[path.stem] = KeyframeIndex(path, cache_folder)
        except InputError as error:
            problems.append(str(error))
    on_progress(1)
    if not videos:
        raise InputError(f"No video in {folder} can be read: {problems[0]}")
    return videos, problems


def _check_name(path: Path) -> None:
    with suppress(ValueError):
        if parse_name(path.stem) == unicodedata.normalize("NFC", path.stem):
            return
    raise InputError(
        f"{path.name!r} has a space or an invisible character that a label file would lose; "
        "rename it."
    )


class Footage:
    def __init__(self, videos: Mapping[str, KeyframeIndex], crop: Crop | None = None) -> None:
        self.videos = videos
        self._crop = crop
        self._threads = [ThreadPoolExecutor(1, "decoder") for _ in range(THREADS)]
        self._readers: dict[int, LoopReader] = {}

    async def loop(self, frame: Frame, neighbours: Sequence[float] = ()) -> Loop:
        lane = (hash(frame.video_id) + int(frame.seconds // STRETCH_SECONDS)) % THREADS
        return await asyncio.get_running_loop().run_in_executor(
            self._threads[lane], self._read, lane, frame, neighbours
        )

    def close(self) -> None:
        for thread in self._threads:
            thread.shutdown(cancel_futures=True)
        for reader in self._readers.values():
            reader.close()

    def _read(self, lane: int, frame: Frame, neighbours: Sequence[float]) -> Loop:
        index = self.videos[frame.video_id]
        if lane in self._readers and self._readers[lane].index is not index:
            self._readers.pop(lane).close()
        if lane not in self._readers:
            self._readers[lane] = LoopReader(index, self._crop)
        try:
            return self._readers[lane].read(frame.seconds, neighbours)
        except InputError as error:
            if not isinstance(error, NoPicture):  # its decoder has stopped half way
                self._readers.pop(lane).close()
            raise

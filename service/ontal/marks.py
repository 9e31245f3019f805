"""Events that a person judged, kept as footage and point labels for the model's next training.

HOME/marks/MODEL/ is a folder like any that `ontal label` works on: videos, and labels.csv.
"""

import logging
import re
import secrets
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ontal.labelling.answers import Answers
from ontal.settings import features_folder, home
from ontal_client.v1.clips_pb2 import Clip
from ontal_models.durable_files import write_durably
from ontal_models.errors import InputError
from ontal_models.labels.checks import some
from ontal_models.labels.point_file import Frame
from ontal_models.labels.records import BACKGROUND, Point, VideoFacts

if TYPE_CHECKING:
    from ontal_models.devices import Compute
    from ontal_models.training.preparation import Job

log = logging.getLogger(__name__)

LABELS_FILE = "labels.csv"
# In the name of footage that has been cut down to its stream's own crop.
CROPPED = "_cropped_"
# A detector is least sure of an action's ends, and a mark does not vouch for them.
EDGE_SHARE = 0.2
SECONDS_PER_POINT, MAX_POINTS = 1.0, 10


def marks_folder() -> Path:
    return home() / "marks"


class Marks:
    """Of one model. Its calls block."""

    def __init__(self, model_name: str) -> None:
        self.folder = marks_folder() / model_name

    def footage(self, clip: Clip) -> Path:
        stream = re.sub(r"[^A-Za-z0-9]+", "-", clip.stream).strip("-")[:40] or "stream"
        return self.folder / f"{stream}{CROPPED if clip.crop else '_'}{clip.id}.mp4"

    def points(self) -> list[Point]:
        """Those whose footage is still there."""
        if not (videos := self._videos()):
            return []
        answers = Answers(self.folder / LABELS_FILE, videos)
        with answers.locked():
            return [
                Point(*frame, label, str(answers.points.path))
                for frame, labels in answers.points.answers.items()
                for label in sorted(labels)
                if frame.video_id in videos
            ]

    def keep(self, clip: Clip, video: Path) -> None:
        """The quota may delete the clip, but not this copy."""
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f".{secrets.token_hex(8)}.part"
        try:
            write_durably(draft, video.read_bytes())
            draft.replace(self.footage(clip))
        finally:
            draft.unlink(missing_ok=True)

    def set(self, clip: Clip, label: str) -> None:
        """The clip's footage must be in place."""
        self._relabel(self.footage(clip).stem, point_times(clip), label)

    def remove(self, clip_id: str) -> None:
        for video in self._videos():
            if video.rpartition("_")[2] == clip_id:
                self._relabel(video, [], "")
                (self.folder / f"{video}.mp4").unlink(missing_ok=True)

    def _relabel(self, video: str, times: list[float], label: str) -> None:
        answers = Answers(self.folder / LABELS_FILE, self._videos())
        with answers.locked():
            for frame in [each for each in answers.points.answers if each.video_id == video]:
                answers.points.set(frame, [])
            for seconds in times:
                answers.points.set(Frame(video, seconds), [label])

    def _videos(self) -> frozenset[str]:
        return frozenset(path.stem for path in self.folder.glob("[!.]*.mp4"))


def all_marks() -> dict[str, str]:
    """What each marked clip shows, by its id."""
    folders = (each for each in marks_folder().glob("*") if each.is_dir())
    points = (point for folder in folders for point in Marks(folder.name).points())
    return {point.video_id.rpartition("_")[2]: point.label for point in points}


def point_times(clip: Clip) -> list[float]:
    """Spread over the middle of the action, in seconds from the start of the clip."""
    start = max(clip.action_start_seconds, clip.start_seconds) - clip.start_seconds
    length = min(clip.action_end_seconds, clip.end_seconds) - clip.start_seconds - start
    if length < 0:
        raise InputError("The clip shows none of the action, so it cannot be marked.")
    start, length = start + EDGE_SHARE * length, (1 - 2 * EDGE_SHARE) * length
    count = max(1, min(MAX_POINTS, round(length / SECONDS_PER_POINT)))
    return [round(start + (index + 0.5) * length / count, 3) for index in range(count)]


def with_marks(job: "Job", compute: "Compute") -> "tuple[Job, int]":
    """The job with its model's marks beside its own labels, and the number of clips added."""
    from ontal_models.backbones.reading import FeatureReader
    from ontal_models.training.examples import Recording

    marks = Marks(job.name)
    points = [each for each in marks.points() if each.video_id not in job.recordings]
    if points and not (job.labels.points and job.recipe.backbone):
        log.warning(
            "The marks in %s are left out: they go only with points in videos.", marks.folder
        )
        return job, 0
    if unknown := sorted({each.label for each in points} - {BACKGROUND, *job.labels.classes}):
        log.warning("Marks of classes that the labels lack are left out: %s.", some(unknown))
    if not (points := [each for each in points if each.label not in unknown]):
        return job, 0
    # A stream's own crop takes the place of the model's.
    reader_with = cache(partial(FeatureReader, job.recipe, compute, features_folder()))
    recordings = {}
    for video in sorted({each.video_id for each in points}):
        reader = reader_with(None if CROPPED in video else job.crop)
        extracted = reader.read(marks.folder / f"{video}.mp4")
        recordings[video] = Recording.of(extracted.features, extracted.duration_seconds)
    labels = replace(
        job.labels,
        points=[*job.labels.points, *points],
        videos=job.labels.videos | dict.fromkeys(recordings, VideoFacts()),
    )
    return replace(job, labels=labels, recordings={**job.recordings, **recordings}), len(recordings)

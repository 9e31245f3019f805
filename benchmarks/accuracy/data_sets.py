"""The labelled sets, and their test recordings joined into one stream."""

import hashlib
import os
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ontal_models.backbones.reading import FeatureReader
from ontal_models.labels.reading import read_labels
from ontal_models.labels.records import Labels, Video, VideoFacts
from ontal_models.video.files import find_recordings

JOINED = "joined"


@dataclass(frozen=True)
class DataSet:
    name: str
    stride_seconds: float
    interval_seconds: int  # between its point labels
    has_videos: bool = True


DATA_SETS = {
    each.name: each
    for each in (
        DataSet("falls", 0.25, 1),
        DataSet("basketball", 0.25, 1),
        DataSet("activities", 0.5, 3, has_videos=False),
    )
}

# Features and the duration in seconds, by video id.
Streams = dict[str, tuple[np.ndarray, float]]


def truth_of(folder: Path, subset: str) -> Labels:
    return read_labels(folder / "segments.json").subset(subset)


def read_streams(recordings: Path, truth: Labels, reader: FeatureReader) -> Streams:
    paths = find_recordings(recordings)
    read = {video: reader.read(paths[video]) for video in truth.videos}
    return {video: (each.features, each.duration_seconds) for video, each in read.items()}


def join(
    recordings: Path, streams: Streams, truth: Labels, reader: FeatureReader, work: Path
) -> tuple[Streams, Labels]:
    """End to end, by the SHA-1 of their ids. Videos are joined before features are extracted."""
    order = sorted(streams, key=lambda video: hashlib.sha1(video.encode()).hexdigest())
    durations = [streams[video][1] for video in order]
    starts = dict(zip(order, np.cumsum([0, *durations]).tolist(), strict=False))
    if recordings.name == "videos":
        path = work / f"{recordings.parent.name}-joined.mp4"
        if not path.exists():
            _join_videos(find_recordings(recordings), starts, path)
        features = reader.read(path).features
    else:
        features = np.concatenate([streams[video][0] for video in order])
    segments = [
        replace(
            each,
            video_id=JOINED,
            start_seconds=starts[each.video_id] + each.start_seconds,
            end_seconds=starts[each.video_id]
            + max(each.start_seconds, min(each.end_seconds, streams[each.video_id][1])),
        )
        for each in truth.segments
    ]
    whole = Video(JOINED, VideoFacts(duration_seconds=sum(durations)))
    return {JOINED: (features, sum(durations))}, Labels.collect([whole, *segments])


def _join_videos(paths: dict[str, Path], starts: dict[str, float], joined: Path) -> None:
    draft = joined.with_suffix(f".{os.getpid()}.mp4")
    with av.open(str(draft), "w") as output:
        track = output.add_stream("libx264", 30, {"qp": "8", "preset": "veryfast", "bf": "0"})
        track.width, track.height = 320, 240
        track.codec_context.time_base = clock = Fraction(1, 30000)
        for video, start in starts.items():
            with av.open(str(paths[video])) as source:
                for frame in source.decode(video=0):
                    frame.pts, frame.time_base = round((start + frame.time) / clock), clock
                    frame.pict_type = av.video.frame.PictureType.NONE
                    output.mux(track.encode(frame))
        output.mux(track.encode())
    draft.rename(joined)

"""Labelled recordings as training sees them. Times are in snippets, and features stay on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ontal_models.labels.records import BACKGROUND, Labels, Point, Segment, VideoFacts

# Longer recordings are cut, so that no step of training needs more of one in memory.
MAX_SNIPPETS = 4096
# Snippets this close to a point always count as labelled footage.
MIN_REACH = 16
NO_ACTION = -1


@dataclass(frozen=True)
class Recording:
    """A feature file that is mapped only while it is read, so that it never piles up in memory."""

    open: Callable[[], np.ndarray]
    snippets: int
    duration_seconds: float

    @classmethod
    def of(cls, features: np.ndarray, duration_seconds: float) -> "Recording":
        assert isinstance(features, np.memmap) and features.filename
        reopen = partial(
            np.memmap,
            str(features.filename),
            features.dtype,
            "r",
            features.offset,
            features.shape,
            "C" if features.flags.c_contiguous else "F",
        )
        return cls(reopen, len(features), duration_seconds)


@dataclass(frozen=True)
class Example:
    name: str
    group: str
    recording: Recording
    first: int  # its first snippet in the recording
    length: int
    points: np.ndarray  # [points, 2]: time and class, or NO_ACTION
    segments: np.ndarray  # [segments, 3]: start, end and class
    ignored: np.ndarray  # like segments
    soft_labels: np.ndarray | None = None  # [length, classes], from the teacher

    @property
    def features(self) -> np.ndarray:
        return self.recording.open()[self.first : self.first + self.length]

    @property
    def point_snippets(self) -> np.ndarray:
        # Features from a file may lack the last partial snippet.
        return self.points[:, 0].astype(int).clip(max=self.length - 1)

    @property
    def labels(self) -> np.ndarray:
        """The class of every point of action, or if there are no points, of every segment."""
        classes = self.points[:, 1] if len(self.points) else self.segments[:, 2]
        return classes[classes != NO_ACTION].astype(int)

    def part(self, start: int, end: int) -> "Example":
        if (start, end) == (0, self.length):
            return self
        times = self.points[:, 0]
        inside = (times >= start) & ((times < end) | (end == self.length))
        return replace(
            self,
            name=f"{self.name}/{start}",
            first=self.first + start,
            length=end - start,
            points=self.points[inside] - (start, 0),
            segments=cut_spans(self.segments, start, end),
            ignored=cut_spans(self.ignored, start, end),
            soft_labels=None if self.soft_labels is None else self.soft_labels[start:end],
        )

    def split(self, parts: int) -> list["Example"]:
        edges = np.unique(np.linspace(0, self.length, parts + 1).round().astype(int)).tolist()
        return [self.part(start, end) for start, end in pairwise(edges)]


def cut_spans(spans: np.ndarray, start: float, end: float) -> np.ndarray:
    """The parts of [spans, 3] between two times, counted from the first."""
    cut = np.column_stack([spans[:, :2].clip(start, end) - start, spans[:, 2]])
    return cut[cut[:, 1] > cut[:, 0]]


def coverage(spans: np.ndarray, length: int, classes: int) -> np.ndarray:
    """[length, classes]: the share of each snippet that the class's spans cover."""
    covered = np.zeros((length, classes), np.float32)
    for start, end, label in spans:
        snippets = np.arange(int(start), min(length, int(np.ceil(end))))
        covered[snippets, int(label)] += (snippets + 1).clip(max=end) - snippets.clip(start)
    return covered.clip(max=1)


def make_examples(
    labels: Labels, recordings: Mapping[str, Recording], groups: Mapping[str, str], stride: float
) -> list[Example]:
    index = {name: i for i, name in enumerate(labels.classes)} | {BACKGROUND: NO_ACTION}

    def in_snippets(seconds: float) -> float:
        return round(seconds / stride, 6)  # 0.6 / 0.2 must not fall short of 3

    points, segments, ignored = (defaultdict[str, list[tuple[float, ...]]](list) for _ in range(3))
    for point in labels.points:
        points[point.video_id].append((in_snippets(point.seconds), index[point.label]))
    for spans, by_video in ((labels.segments, segments), (labels.ignored, ignored)):
        for span in spans:
            start, end = in_snippets(span.start_seconds), in_snippets(span.end_seconds)
            by_video[span.video_id].append((start, max(end, start + 0.5), index.get(span.label, 0)))

    examples = []
    for video in sorted(labels.videos):
        length = recordings[video].snippets
        whole = Example(
            video,
            groups[video],
            recordings[video],
            0,
            length,
            np.reshape(sorted(points[video]), (-1, 2)),
            cut_spans(np.reshape(sorted(segments[video]), (-1, 3)), 0, length),
            cut_spans(np.reshape(ignored[video], (-1, 3)), 0, length),
        )
        for part in _labelled_parts(whole):
            examples += part.split(-(-part.length // MAX_SNIPPETS))
    return examples


def _labelled_parts(example: Example) -> list[Example]:
    """Leave out what lies far from every point, such as the rest of a half-labelled video."""
    snippets = np.unique(example.point_snippets)
    if len(snippets) < 2:
        return [example]
    gaps = np.diff(snippets)
    reach = max(MIN_REACH, int(4 * np.median(gaps)))
    return [
        example.part(max(0, int(run[0]) - reach), min(example.length, int(run[-1]) + reach))
        for run in np.split(snippets, np.flatnonzero(gaps > 2 * reach) + 1)
    ]


def labels_of(examples: Iterable[Example], classes: Sequence[str], stride: float) -> Labels:
    """Back to seconds, under the examples' names: their points, or else their segments."""
    labels = Labels()
    names = [*classes, BACKGROUND]
    for example in examples:
        labels.videos[example.name] = VideoFacts()
        for time, label in example.points:
            labels.points.append(Point(example.name, time * stride, names[int(label)]))
        if not len(example.points):
            for spans, into in (
                (example.segments, labels.segments),
                (example.ignored, labels.ignored),
            ):
                into += [
                    Segment(example.name, s * stride, e * stride, names[int(c)])
                    for s, e, c in spans
                ]
    return labels

"""What a label file holds, whatever its format. Times are seconds from the video's start."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace

from ontal_models.errors import InputError

BACKGROUND = "background"
AMBIGUOUS = "Ambiguous"


@dataclass(frozen=True, slots=True)
class Point:
    """What one frame shows. `origin` names the file and row, for messages."""

    video_id: str
    seconds: float
    label: str
    origin: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Segment:
    """One instance of an action. `origin` names the file and row, for messages."""

    video_id: str
    start_seconds: float
    end_seconds: float
    label: str
    origin: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class VideoFacts:
    subset: str | None = None
    group: str | None = None
    duration_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Video:
    """A file's word that a video was labelled, even if it holds no action."""

    video_id: str
    facts: VideoFacts = VideoFacts()
    origin: str = ""


Record = Point | Segment | Video


@dataclass(frozen=True)
class Labels:
    """`videos` lists every labelled video. `ignored` spans are neither action nor background."""

    points: list[Point] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    ignored: list[Segment] = field(default_factory=list)
    videos: dict[str, VideoFacts] = field(default_factory=dict)

    @classmethod
    def collect(cls, records: Iterable[Record]) -> "Labels":
        labels = cls()
        for record in records:
            known = labels.videos.setdefault(record.video_id, _NO_FACTS)
            if isinstance(record, Video):
                labels.videos[record.video_id] = _merged(known, record)
            elif record.label.casefold() == BACKGROUND:
                # Between segments all is background already, so such a segment adds only its video.
                if isinstance(record, Point):
                    labels.points.append(
                        Point(record.video_id, record.seconds, BACKGROUND, record.origin)
                    )
            elif isinstance(record, Point):
                labels.points.append(record)
            elif record.label.casefold() == AMBIGUOUS.casefold():
                labels.ignored.append(replace(record, label=AMBIGUOUS))
            else:
                labels.segments.append(record)
        return labels

    @property
    def classes(self) -> list[str]:
        names = {point.label for point in self.points} | {span.label for span in self.segments}
        return sorted(names - {BACKGROUND})

    @property
    def durations(self) -> dict[str, float]:
        """The videos whose length the labels state."""
        stated = ((video, facts.duration_seconds) for video, facts in self.videos.items())
        return {video: seconds for video, seconds in stated if seconds is not None}

    @property
    def subsets(self) -> list[str]:
        return sorted({facts.subset for facts in self.videos.values() if facts.subset})

    def subset(self, name: str) -> "Labels":
        """The videos of one subset. Labels that name no subset at all are returned whole."""
        if not (subsets := self.subsets):
            return self
        meant = {subset for subset in subsets if _subset_key(subset) == _subset_key(name)}
        if not meant:
            raise InputError(f"The labels have no subset {name!r}, only {', '.join(subsets)}.")
        return self.only(video for video, facts in self.videos.items() if facts.subset in meant)

    def only(self, video_ids: Iterable[str]) -> "Labels":
        kept = set(video_ids)
        return Labels(
            [point for point in self.points if point.video_id in kept],
            [span for span in self.segments if span.video_id in kept],
            [span for span in self.ignored if span.video_id in kept],
            {video: facts for video, facts in self.videos.items() if video in kept},
        )


_NO_FACTS = VideoFacts()
_SHORT_SUBSETS = {"training": "train", "validation": "val", "testing": "test"}


def _subset_key(name: str) -> str:
    return _SHORT_SUBSETS.get(name.casefold(), name.casefold())


def _merged(known: VideoFacts, video: Video) -> VideoFacts:
    if known == video.facts:
        return known
    merged = {}
    for fact in fields(VideoFacts):
        old, new = getattr(known, fact.name), getattr(video.facts, fact.name)
        if old is not None and new is not None and old != new:
            raise InputError(
                f"{video.origin} gives {video.video_id!r} the {fact.name.removesuffix('_seconds')} "
                f"{new!r}, but it already has {old!r}."
            )
        merged[fact.name] = old if new is None else new
    return VideoFacts(**merged)

"""Label files in, `Labels` out."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from ontal_models.labels.records import Labels, Point, Record, Segment, Video, VideoFacts


def read_labels(path: Path) -> Labels:
    return Labels.collect(_records(path))


def read_groups(path: Path) -> dict[str, str]:
    return {video: facts.group for video, facts in read_labels(path).videos.items() if facts.group}


def _records(path: Path) -> Iterator[Record]:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".json":
        for video, entry in json.loads(text)["database"].items():
            facts = VideoFacts(entry.get("subset"), entry.get("group"), entry.get("duration"))
            yield Video(video, facts)
            for number, item in enumerate(entry["annotations"], 1):
                origin = f"{path.name}, annotation {number} of {video}"
                yield Segment(video, item["segment"][0], item["segment"][1], item["label"], origin)
        return
    for number, row in enumerate(csv.DictReader(text.splitlines()), 2):
        video, label, origin = row["video_id"], row["action_label"], f"{path.name} row {number}"
        if "timestamp" in row:
            yield Point(video, float(row["timestamp"]), label, origin)
        else:
            yield Segment(video, float(row["start"]), float(row["end"]), label, origin)

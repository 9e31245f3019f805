"""What many stored clips cost a server: python -m benchmarks.stored_clips [COUNT]

The default quota holds about 2,500 clips of 1080p. These are one byte each, on a local disk.
"""

import argparse
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from google.protobuf import json_format

from ontal.clips import storage
from ontal.clips.folder import FOLDER
from ontal_client.v1.clips_pb2 import Clip, ListClipsRequest
from tests.service.processes import Usage


def invent_clip(number: int) -> Clip:
    clip = Clip(id=uuid.uuid4().hex, stream=f"camera {number % 50}", run="0" * 32, label="falling")
    clip.score, clip.start_seconds, clip.end_seconds, clip.codec = 0.5, number, number + 8, "h264"
    clip.create_time.GetCurrentTime()
    clip.action_start_time.GetCurrentTime()
    return clip


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def measure(home: Path, count: int) -> dict[str, float]:
    (folder := home / FOLDER).mkdir()
    for clip in map(invent_clip, range(count)):
        (folder / f"{clip.id}.mp4").write_bytes(b"x")
        (folder / f"{clip.id}.json").write_text(json_format.MessageToJson(clip))
    (video := home / "new.mp4").write_bytes(b"x")
    before, store = Usage.of(os.getpid()).megabytes, storage.Storage(str(home), 10e9)
    figures = {
        "start_ms": milliseconds(lambda: store.page(ListClipsRequest())),
        "page_ms": milliseconds(lambda: store.page(ListClipsRequest())),
        "no_match_ms": milliseconds(lambda: store.page(ListClipsRequest(streams=["other"]))),
        "add_ms": milliseconds(lambda: store.add(invent_clip(count), video)),
    }
    storage.RESCAN_SECONDS_PER_FILE = 0
    figures["rescan_ms"] = milliseconds(lambda: store.page(ListClipsRequest()))
    return figures | {"megabytes": Usage.of(os.getpid()).megabytes - before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=2500)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps({k: round(v, 1) for k, v in measure(Path(name), count).items()}))


if __name__ == "__main__":
    main()

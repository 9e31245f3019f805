"""Prints an alert for each action, with a cool-down for each camera and class.

    python surveillance_feed.py --cool-down 60 --cool-down falling=10 --save alerts

It needs `ontal-client`, and ONTAL_TOKEN if the server has tokens. With --state it goes on after a
restart from where it stopped. With --save it keeps each alert's video.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import grpc

from ontal_client import COMPLETED, GAP, OFFLINE, ONLINE, Client, Event, OntalError, Tls

CLIP_WAIT_SECONDS = 60


@dataclass
class State:
    cursor: str = ""
    # By stream and class, when the last action that gave an alert began.
    alerted: dict[str, dict[str, float]] = field(default_factory=dict)
    version: int = 1

    @classmethod
    def load(cls, path: Path) -> "State":
        try:
            return cls(**json.loads(path.read_text()))
        except (ValueError, TypeError):
            sys.exit(f"Error: {path} is not a state file of this program.")

    def save(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self)))
        partial.replace(path)

    def admits(self, event: Event, cool_down: float) -> bool:
        """By the action's own time, so that a replay gives the alerts that the live feed would."""
        alerted = self.alerted.setdefault(event.stream, {})
        now = event.start_time.ToMilliseconds() / 1000
        if event.label in alerted and abs(now - alerted[event.label]) < cool_down:
            return False
        alerted[event.label] = now
        return True


def describe(event: Event) -> str:
    when = event.start_time.ToJsonString()[:19]
    if event.kind == COMPLETED:
        what = f"ALERT {event.label!r} {event.score:.2f} {event.id}"
    elif event.kind == GAP:
        what = f"not watched for {event.end_seconds - event.start_seconds:.1f} s: {event.reason!r}"
    else:
        what = f"offline: {event.reason!r}" if event.kind == OFFLINE else "online"
    return f"{when}Z {event.stream!r} {what}"


def save_evidence(client: Client, id: str, folder: Path) -> None:
    try:
        client.clips.get(id, wait_seconds=CLIP_WAIT_SECONDS)
        client.clips.save(id, folder / f"{id}.jpg", "thumbnail")
        client.clips.save(id, folder / f"{id}.mp4", "browser")
    except (OntalError, OSError) as error:
        print(f"The video of {id} was not saved: {error}", file=sys.stderr)


def follow(client: Client, options: argparse.Namespace, state: State, from_start: bool) -> None:
    cool_downs = {"": 60.0, **dict(options.cool_down)}
    events = client.watch(
        options.stream,
        cursor=state.cursor,
        from_start=from_start,
        kinds=[COMPLETED, GAP, OFFLINE, ONLINE],  # silence must not hide a blind camera
        classes=[name.strip() for name in options.classes.split(",") if name.strip()],
        min_score=options.min_score,
    )
    state.cursor = events.cursor
    if options.state:
        state.save(options.state)
    print("Watching. Ctrl-C stops.", file=sys.stderr)
    with ThreadPoolExecutor(4) as saving:  # a clip waits for its post-roll, and alerts must not
        for event in events:
            assert isinstance(event, Event)
            cool_down = cool_downs.get(event.label, cool_downs[""])
            if event.kind != COMPLETED or state.admits(event, cool_down):
                print(describe(event), flush=True)
                if options.save and event.has_clip:
                    saving.submit(save_evidence, client, event.id, options.save)
            state.cursor = event.cursor
            if options.state:
                state.save(options.state)


def cool_down(text: str) -> tuple[str, float]:
    label, _, seconds = text.rpartition("=")
    return label, float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--server", default=os.environ.get("ONTAL_SERVER", "127.0.0.1:50051"))
    parser.add_argument("--server-ca", help="use TLS, trusting this PEM file")
    parser.add_argument("--stream", action="append", default=[], help="only this; repeat for more")
    parser.add_argument("--classes", default="", help="only these, separated by commas")
    parser.add_argument("--min-score", type=float, default=0)
    parser.add_argument(
        "--cool-down", type=cool_down, action="append", default=[], metavar="[CLASS=]SECONDS"
    )
    parser.add_argument("--save", type=Path, help="a folder for thumbnails and clips")
    parser.add_argument("--state", type=Path, help="a file that remembers the place in the log")
    options = parser.parse_args()
    state = State.load(options.state) if options.state and options.state.exists() else State()
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    token, tls = os.environ.get("ONTAL_TOKEN"), options.server_ca and Tls(options.server_ca)
    with Client(options.server, token=token, tls=tls, reconnect_seconds=float("inf")) as client:
        from_start = False
        while True:
            try:
                return follow(client, options, state, from_start)
            except OntalError as error:
                if error.code != grpc.StatusCode.OUT_OF_RANGE:
                    raise
                print(f"Some events were missed. {error}", flush=True)
                state.cursor, from_start = "", True


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
    except (OntalError, OSError) as error:
        sys.exit(f"Error: {error}")

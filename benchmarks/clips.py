"""How soon a live stream's clips are ready, and what recording costs.

    python -m benchmarks.clips

A drawn video with sound is pushed at real speed to a server with a tiny model. A clip's delay runs
from the moment that its post-roll's last frame is due at the sender to the answer of GetClip.
"""

import argparse
import os
import platform
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from ontal.clips.ring import Ring
from ontal.server import running_server
from ontal.settings import ServerSettings
from ontal_client import Client, StreamConfig, video
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.registry.store import Registry
from ontal_models.video.demuxing import open_file
from tests.drawn_videos import draw_frame
from tests.tiny_backbones import tiny_xclip
from tests.tiny_models import tiny_model

FPS, SAMPLE_RATE = 30, 48_000


def write_video(path: Path, seconds: int, height: int, audio: str) -> None:
    """4 Mbit/s, with a keyframe every 2 s, as a camera sends it."""
    with av.open(str(path), "w") as file:
        options = {"preset": "ultrafast", "g": "60", "b": "4M", "maxrate": "4M", "bufsize": "4M"}
        pictures = file.add_stream("libx264", FPS, options, width=height * 16 // 9, height=height)
        sound, noise = file.add_stream(audio, SAMPLE_RATE), np.random.default_rng(0)
        for index in range(seconds * FPS):
            pixels = draw_frame(index / FPS, 160, 90) + noise.integers(0, 5, (90, 160, 3), np.uint8)
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = index
            samples = noise.integers(-999, 999, (1, 2 * SAMPLE_RATE // FPS), np.int16)
            piece = av.AudioFrame.from_ndarray(samples, "s16", "stereo")
            piece.sample_rate, piece.pts = SAMPLE_RATE, index * SAMPLE_RATE // FPS
            file.mux([*pictures.encode(frame), *sound.encode(piece)])
        file.mux([*pictures.encode(), *sound.encode()])


def ring_microseconds(path: Path) -> float:
    with open_file(path, audio=True) as source:
        packets, ring = list(source.packets()), Ring(64e6, True, 0.0, None)
    ring.configure(source.config)
    started = time.process_time()
    for packet in packets:
        ring.add(packet)
    return (time.process_time() - started) / len(packets) * 1e6


def delays(path: Path, settings: ServerSettings, seconds: int) -> list[float]:
    started: list[float] = []

    def inputs():
        requests = video(path, real_speed=True)
        yield next(requests)
        started.append(time.monotonic())
        yield from requests

    def wait_for_clip(event) -> float:
        client.clips.get(event.id, wait_seconds=60)
        return time.monotonic() - started[0] - event.end_seconds - settings.clip_post_roll_seconds

    with (
        running_server(settings) as server,
        Client(server.address) as client,
        ThreadPoolExecutor(32) as threads,
    ):
        waits = [
            threads.submit(wait_for_clip, event)
            for event in client.push(StreamConfig(id="camera"), inputs(), live=True)
            if event.has_clip and event.end_seconds + settings.clip_post_roll_seconds < seconds - 1
        ]
        return [wait.result() for wait in waits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--audio", default="aac", help="any other codec is encoded at the cut")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["ONTAL_HOME"] = Path(name), name
        recipe = resolve_recipe(str(tiny_xclip(folder / "backbone")))
        Registry(folder / "models").publish(tiny_model(recipe))
        write_video(path := folder / "camera.mkv", options.seconds, options.height, options.audio)
        settings = ServerSettings(model="tiny", port=0, device="cpu", clips=True)
        found, cost = delays(path, settings, options.seconds), ring_microseconds(path)
        megabits = path.stat().st_size * 8e-6 / options.seconds
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"{options.height}p{FPS} H.264 with {options.audio}, {megabits:.1f} Mbit/s")
    print(f"{len(found)} clips: median {np.median(found):.2f} s, longest {max(found):.2f} s")
    print(f"The ring takes {cost:.1f} microseconds a packet.")


if __name__ == "__main__":
    main()

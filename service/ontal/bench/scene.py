"""The video that is sent when the user names none."""

from pathlib import Path

import av
import numpy as np

KEYFRAME_SECONDS = 2


def draw_video(
    path: Path, seconds: float, height: int, fps: int = 30, megabits: float = 4.0
) -> Path:
    """H.264 as a camera sends it, with no B-frames. The scene is textured and pans while a block
    crosses it, so every frame costs bits and no snippet repeats the last."""
    width, random = height * 16 // 9 // 2 * 2, np.random.default_rng(0)
    tiles = random.integers(40, 200, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    scene = tiles.repeat(8, axis=0).repeat(8, axis=1)[:height, :width]
    scene = scene + random.integers(0, 24, scene.shape, np.uint8)
    bits = round(megabits * 1e6)
    options = {"preset": "veryfast", "bf": 0, "g": KEYFRAME_SECONDS * fps}
    options |= {"b": bits, "maxrate": bits, "bufsize": bits}
    with av.open(str(path), "w") as container:
        track = container.add_stream("libx264", fps, {k: str(v) for k, v in options.items()})
        track.width, track.height = width, height
        for index in range(round(seconds * fps)):
            pixels = np.roll(scene, 3 * index, axis=1)
            left = 11 * index % width
            pixels[height // 3 : height * 2 // 3, left : left + height // 6] = 240
            container.mux(track.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(track.encode())
    return path

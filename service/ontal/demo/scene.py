"""A figure who strolls about a yard, and now and then waves, jumps or falls."""

import math
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from ontal_models.labels.records import Segment

WIDTH, HEIGHT, FRAME_RATE = 320, 240, 16
GROUND = 205
ACTIONS = ("falling", "jumping", "waving")

Color = tuple[int, ...]


@dataclass(frozen=True)
class Scene:
    name: str
    seconds: float
    actions: list[Segment]
    sky: Color
    shirt: Color
    pace: float

    @classmethod
    def invent(cls, seed: int, seconds: float) -> "Scene":
        rng = np.random.default_rng(seed)
        name, actions = f"yard-{seed}", []
        start, turn = rng.uniform(1, 3), int(rng.integers(len(ACTIONS)))
        while (end := start + rng.uniform(1.8, 3.2)) < seconds - 1:
            actions.append(Segment(name, round(start, 2), round(end, 2), ACTIONS[turn]))
            start, turn = end + rng.uniform(1.5, 3.5), (turn + int(rng.integers(1, 3))) % 3
        sky = tuple(rng.integers((150, 180, 200), (210, 230, 255)).tolist())
        shirt = tuple(rng.integers(20, 200, size=3).tolist())
        return cls(name, seconds, actions, sky, shirt, rng.uniform(0.35, 0.6))

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}.mp4"
        with av.open(str(path), "w") as container:
            track = container.add_stream("libx264", FRAME_RATE, {"preset": "veryfast", "bf": "0"})
            assert isinstance(track, av.VideoStream)
            track.width, track.height, track.gop_size = WIDTH, HEIGHT, FRAME_RATE
            for index in range(round(self.seconds * FRAME_RATE)):
                frame = av.VideoFrame.from_image(self.draw(index / FRAME_RATE))
                container.mux(track.encode(frame))
            container.mux(track.encode())
        return path

    def draw(self, seconds: float) -> Image.Image:
        picture = Image.new("RGB", (WIDTH, HEIGHT), self.sky)
        pen = ImageDraw.Draw(picture)
        pen.rectangle((0, GROUND - 15, WIDTH, HEIGHT), fill=(96, 150, 88))
        cloud = (seconds * 9 + self.pace * 900) % (WIDTH + 80) - 80
        pen.ellipse((cloud, 16, cloud + 80, 42), fill=(245, 245, 250))
        self._draw_figure(pen, seconds)
        return picture

    def _draw_figure(self, pen: ImageDraw.ImageDraw, seconds: float) -> None:
        # The figure stands still during an action, so only the time between them moves it.
        strolled = seconds - sum(
            min(seconds, each.end_seconds) - min(seconds, each.start_seconds)
            for each in self.actions
        )
        x, y = WIDTH / 2 + 60 * math.sin(self.pace * strolled), float(GROUND)
        swing = 0.4 * math.sin(7 * strolled)
        tilt, arms, legs = 0.0, (swing + 0.1, -swing - 0.1), (swing, -swing)
        for action in self.actions:
            since, left = seconds - action.start_seconds, action.end_seconds - seconds
            if since < 0 or left <= 0:
                continue
            if action.label == "waving":
                arms, legs = (2.1 + 0.5 * math.sin(9 * since), -0.2), (0.1, -0.1)
            elif action.label == "jumping":
                height = abs(math.sin(5 * since))
                y -= 40 * height
                arms, legs = (1.4 + height, -1.4 - height), (0.3 + height / 2, -0.3 - height / 2)
            else:
                tilt = math.pi / 2 * min(1, 0.2 + 2 * since, 0.2 + 3 * left)
                arms, legs = (1.0, -0.6), (0.2, -0.1)

        def at(along: float, across: float = 0) -> tuple[float, float]:
            """A point of the figure, measured from its feet."""
            sine, cosine = math.sin(tilt), math.cos(tilt)
            return x + along * sine + across * cosine, y - along * cosine + across * sine

        for joint, angles, length, color in ((48, legs, 48, "#283048"), (84, arms, 38, self.shirt)):
            for angle in angles:
                tip = at(joint - length * math.cos(angle), length * math.sin(angle))
                pen.line([at(joint), tip], fill=color, width=9)
        pen.line([at(46), at(90)], fill=self.shirt, width=18)
        pen.circle(at(104), 13, fill=(224, 172, 130))

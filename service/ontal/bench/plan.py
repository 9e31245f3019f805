"""What a benchmark is to do. It is light, since `ontal --help` imports it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Input = Literal["video", "frames", "features"]
HeadSize = Literal["small", "medium", "paper"]


@dataclass(frozen=True)
class Plan:
    input: Input = "video"
    video: Path | None = None  # or else one is drawn, with the next three
    height: int = 720
    fps: int = 30
    megabits: float = 4.0
    streams: tuple[int, ...] = ()  # or else a search
    search_from: int = 1
    target_ms: float = 500.0
    seconds: float = 10.0
    warm_up_seconds: float = 4.0
    senders: int | None = None
    model: str | None = None  # or else, for a server of its own, a head with random weights
    head: HeadSize = "small"
    backbone: str | None = None
    random_weights: bool = False  # for the backbone too
    settings: dict[str, str] = field(default_factory=dict)  # of its own server

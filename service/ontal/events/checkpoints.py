"""All that another server needs to go on with a stream: a line of JSON, then the track's bytes."""

import uuid
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ontal.errors import NotReady


class OpenAction(BaseModel):
    id: str
    label: str
    start_seconds: float


class RunState(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    sequence: int = 0
    position_seconds: float = 0.0
    emitted_seconds: float = 0.0
    end_seconds: float | None = None  # where the video ended, which may be inside its last snippet
    model: str = ""
    removed: bool = False  # by an operator, so its sender may not resume it
    origin: float | None = None  # the wall-clock time of stream time zero
    started: dict[int, OpenAction] = {}  # by the detector's number
    # From which stream time on the source's clock was ahead by how much.
    source_offsets: list[tuple[float, float]] = []


class Checkpoint(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1] = 1
    config: bytes  # a StreamConfig
    pulled: bool
    run: RunState
    track: bytes = Field(b"", exclude=True)  # empty once the detector has been closed

    def dump(self) -> bytes:
        return self.model_dump_json().encode() + b"\n" + self.track

    @classmethod
    def load(cls, data: bytes) -> Self:
        facts, _, track = data.partition(b"\n")
        try:
            return cls.model_validate_json(facts).model_copy(update={"track": track})
        except ValidationError:
            raise NotReady("The stream's checkpoint is damaged, or from a newer ontal.") from None

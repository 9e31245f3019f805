"""The file in which pulled streams outlive the server. It holds passwords, so it is private."""

import fcntl
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from ontal.errors import CamerasInUse, NotReady
from ontal_client.v1 import ontal_pb2 as pb

VERSION = 1


@dataclass(frozen=True)
class SavedCamera:
    request: pb.AddStreamRequest
    from_settings: bool = False
    resume: pb.ResumePoint | None = None
    origin: float | None = None  # the wall-clock time of stream time zero


class CameraFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock: int | None = None

    @property
    def is_claimed(self) -> bool:
        return self._lock is not None

    def exists(self) -> bool:
        return self._path.exists()

    def claim(self) -> None:
        """Two servers with one home would both pull its cameras, and overwrite each other."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            lock = os.open(self._path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise NotReady(f"Cannot keep cameras in {self._path}: {error.strerror}.") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise CamerasInUse(
                f"Another server keeps its cameras in {self._path}; give each its own --home."
            ) from None
        self._lock = lock

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def read(self) -> list[SavedCamera]:
        try:
            content = json.loads(self._path.read_bytes()) if self.exists() else None
            if content and content["version"] != VERSION:
                raise NotReady(f"{self._path} was written by a newer version of ontal.")
            return [_parse(entry) for entry in content["cameras"]] if content else []
        except (OSError, ValueError, LookupError, TypeError, json_format.Error):
            # The parser's own words might quote a password.
            raise NotReady(f"{self._path} cannot be read; mend or delete it.") from None

    def write(self, cameras: Iterable[SavedCamera]) -> None:
        content = {"version": VERSION, "cameras": [_format(camera) for camera in cameras]}
        draft = self._path.with_suffix(".new")
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with os.fdopen(os.open(draft, flags, 0o600), "w") as file:
                json.dump(content, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            raise NotReady(f"Cannot write {self._path}: {error.strerror}.") from None


def _parse(entry: dict[str, Any]) -> SavedCamera:
    return SavedCamera(
        json_format.ParseDict(entry["request"], pb.AddStreamRequest()),
        bool(entry["from_settings"]),
        json_format.ParseDict(entry["resume"], pb.ResumePoint()),
        None if entry["origin"] is None else float(entry["origin"]),
    )


def _format(camera: SavedCamera) -> dict[str, Any]:
    assert camera.resume
    return {
        "request": json_format.MessageToDict(camera.request, preserving_proto_field_name=True),
        "from_settings": camera.from_settings,
        "resume": json_format.MessageToDict(camera.resume, preserving_proto_field_name=True),
        "origin": camera.origin,
    }

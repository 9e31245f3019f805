"""The files of clips, on a disk or behind an fsspec URL. Its calls block."""

import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ontal_models.errors import InputError
from ontal_models.video.urls import redact

FOLDER = "clips-v1"  # the version of the format, and the only place where anything is deleted
RECORD, ORIGINAL, BROWSER, THUMBNAIL = "json", "mp4", "browser.mp4", "jpg"
PARTIAL = "partial"


class Folder:
    def __init__(self, location: str) -> None:
        try:
            self._files, root = fsspec.url_to_fs(location, use_listings_cache=False)
            self._folder = f"{root.rstrip('/')}/{FOLDER}"
            self._files.makedirs(self._folder, exist_ok=True)
        except (ImportError, ValueError) as error:
            protocol = location.partition("://")[0][:40]
            cause = error if isinstance(error, ImportError) else "fsspec does not know it"
            raise InputError(f"Clips cannot be kept in {protocol}://: {cause}.") from None
        except Exception as error:
            where = redact(location)
            raise InputError(f"Clips cannot be kept in {where} ({describe(error)}).") from None
        self._is_local = isinstance(self._files, LocalFileSystem)

    def names(self) -> Iterator[tuple[str, int | None]]:
        """With each size where it costs nothing. A disk would have to be asked for each file."""
        with suppress(FileNotFoundError):  # an object store has no empty folders
            if self._is_local:
                with os.scandir(self._folder) as entries:
                    yield from ((each.name, None) for each in entries if each.name.isascii())
            else:
                for each in self._files.ls(self._folder, detail=True):
                    yield each["name"].rpartition("/")[2], each["size"] or 0

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(self._files.size(self._path(name)))
        return None

    def free_bytes(self) -> float:
        if not self._is_local:
            return math.inf
        Path(self._folder).mkdir(parents=True, exist_ok=True)  # it may have been deleted by hand
        return shutil.disk_usage(self._folder).free

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self._files.cat_file(self._path(name), start, end))

    def read_many(self, names: list[str]) -> Iterator[bytes]:
        """All at once, and without those that have gone."""
        paths = [self._path(name) for name in names]
        for content in self._files.cat_ranges(paths, None, None, on_error="return"):
            if isinstance(content, bytes):
                yield content
            elif not isinstance(content, FileNotFoundError):
                raise content

    def fetch(self, name: str, path: Path) -> None:
        self._files.get_file(self._path(name), str(path))

    def put(self, path: Path, name: str) -> None:
        """The file appears whole or not at all, as an object does by itself."""
        if not self._is_local:
            self._files.put_file(str(path), self._path(name))
            return
        partial = Path(self._path(f"{name}.{uuid.uuid4().hex}.{PARTIAL}"))
        try:
            shutil.copyfile(path, partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(self._path(name))
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"


def describe(error: Exception) -> str:
    """A storage library's own message may hold a signed URL or a password."""
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return os.strerror(error.errno)
    return type(error).__name__

"""The answers on disk: points in the label file, and beside it what that file cannot hold."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from ontal.labelling.plan import Sampling
from ontal_models.durable_files import replace_file
from ontal_models.errors import InputError
from ontal_models.labels.documents import parse_json, read_text, validated
from ontal_models.labels.point_file import Frame, PointFile
from ontal_models.labels.records import AMBIGUOUS, BACKGROUND
from ontal_models.labels.values import Name, parse_name, spelling_key
from ontal_models.registry.manifest import MAX_CLASSES

LOCK_WAIT_SECONDS = 30

# A frame's classes, or background alone. An empty list is a skip, and None no answer.
Answer = Sequence[str] | None


class NotSaved(InputError):
    """The files are as they were, and trying again may help."""


class Notes(BaseModel):
    format_version: Literal[1] = 1
    classes: list[Name] = []  # in the order of their keys
    skipped: set[Frame] = set()
    sampling: Sampling = Sampling()
    crop: str | None = None


_NOTES = TypeAdapter(Notes)


class Answers:
    """Use it inside `with answers.locked():`, which brings in what other processes did."""

    def __init__(self, path: Path, video_ids: Iterable[str]) -> None:
        self.points = PointFile(path.resolve(), video_ids)
        self.notes = Notes()
        hidden = self.points.path.with_name(f".{self.points.path.name}")
        self._notes_path = Path(f"{hidden}.json")
        self._file_lock = FileLock(f"{hidden}.lock", timeout=LOCK_WAIT_SECONDS)
        self._thread_lock = threading.Lock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with self._thread_lock, self._file_lock:
                self._refresh()
                before = self.notes.model_dump_json()
                yield
                if (after := self.notes.model_dump_json()) != before:
                    replace_file(self._notes_path, after)
        except OSError as error:
            cause = error.strerror or "another process holds its lock"
            raise NotSaved(f"Cannot write {self.points.path}: {cause}.") from None

    def of(self, frame: Frame) -> Answer:
        if frame in self.points.answers:
            return sorted(self.points.answers[frame])
        return [] if frame in self.notes.skipped else None

    def change(self, frame: Frame, old: Answer, new: Answer) -> None:
        """`old` is what the sender saw there, so nobody replaces an answer unawares."""
        old, new = (None if each is None else sorted(set(each)) for each in (old, new))
        if (now := self.of(frame)) == new:
            return
        if now and now != old:
            raise InputError(
                f"{frame.video_id} at {frame.seconds:g} s was labelled {', '.join(now)} "
                "elsewhere, and that answer stays."
            )
        if new and new != [BACKGROUND]:
            for label in new:
                self._check_known(label)
        self.points.set(frame, new or [])
        self.notes.skipped.discard(frame)
        if new == []:
            self.notes.skipped.add(frame)

    def add_class(self, name: str) -> None:
        if len(self.notes.classes) >= MAX_CLASSES:
            raise InputError(f"A model has at most {MAX_CLASSES} classes.")
        self.notes.classes.append(self._new_name(name))

    def rename_class(self, old: str, new: str) -> None:
        self._check_known(old)
        new = self._new_name(new, replacing=old)
        self.points.rename(old, new)
        self.notes.classes[self.notes.classes.index(old)] = new

    def remove_class(self, name: str) -> None:
        self._check_known(name)
        if count := self.points.counts[name]:
            raise InputError(f"{name!r} is on {count:,} of the frames, so it stays.")
        self.notes.classes.remove(name)

    def _refresh(self) -> None:
        try:
            self.points.refresh()
            self.notes = Notes()
            if self._notes_path.exists():
                source = str(self._notes_path)
                document = parse_json(read_text(self._notes_path), source)
                self.notes = validated(_NOTES, document, source)
        except InputError as error:
            raise NotSaved(str(error)) from None
        # The label file has the last word, also on how a class is spelt.
        names = [*self.notes.classes, *sorted(self.points.counts.keys() - {BACKGROUND})]
        self.notes.classes = list({spelling_key(name): name for name in names}.values())

    def _check_known(self, name: str) -> None:
        if name not in self.notes.classes:
            raise InputError(f"There is no class {name[:100]!r}; it may have been renamed.")

    def _new_name(self, text: str, replacing: str | None = None) -> str:
        try:
            name = parse_name(text)
        except ValueError as error:
            raise InputError(f"That cannot be a class: {error}.") from None
        if spelling_key(name) in (BACKGROUND, spelling_key(AMBIGUOUS)):
            raise InputError(f"{name!r} has a meaning of its own in labels; choose another name.")
        for other in self.notes.classes:
            if other != replacing and spelling_key(other) == spelling_key(name):
                raise InputError(f"There is already a class {other!r}.")
        return name

"""Temporary folders that a killed server does not leave behind for good.

A folder is locked while it is in use, and the kernel unlocks it when its process dies.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX = "ontal-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    while True:  # a server that is just starting may clear it away before it is locked
        folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        try:
            lock = os.open(folder, os.O_DIRECTORY)
        except FileNotFoundError:
            continue
        with _deleting(folder, lock, fcntl.LOCK_EX):
            if folder.exists():
                yield folder
                return


def clear_leftovers() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            lock = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            with _deleting(folder, lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                pass


@contextmanager
def _deleting(folder: Path, descriptor: int, how_to_lock: int) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, how_to_lock)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield

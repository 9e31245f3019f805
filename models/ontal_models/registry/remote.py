"""A registry behind an fsspec URL, such as s3://bucket/models, in the same layout as a folder.

An object store has neither locks nor renaming. So a version is claimed by creating a file that
must not exist, and it counts once its manifest, written last, is there.
"""

import tempfile
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import cast

from upath import UPath

from ontal_models.errors import InputError
from ontal_models.registry.manifest import MANIFEST_FILE, Manifest
from ontal_models.registry.model import WEIGHTS_FILE, Model
from ontal_models.registry.store import ALIASES_FILE, Registry


class RemoteRegistry(Registry):
    def __init__(self, url: str) -> None:
        protocol = url.partition("://")[0][:40]
        try:
            folder = UPath(url, use_listings_cache=False)  # or a promotion would go unseen
            folder.fs  # noqa: B018 (imports the protocol's library)
        except (ImportError, ValueError) as error:
            cause = error if isinstance(error, ImportError) else "fsspec does not know it"
            raise InputError(f"A registry cannot be kept in {protocol}://: {cause}.") from None
        super().__init__(cast(Path, folder))

    def versions(self, name: str) -> list[int]:
        try:
            found = [path.parent.name for path in (self.folder / name).glob(f"*/{MANIFEST_FILE}")]
        except Exception as error:  # each protocol has its own, whose words may hold secrets
            raise InputError(f"The registry cannot be read ({type(error).__name__}).") from None
        return sorted(int(each) for each in found if each.isdecimal())

    def _store_version(self, model: Model) -> Manifest:
        name = model.manifest.name
        version = self._claim(name)
        with tempfile.TemporaryDirectory() as draft:
            manifest = self._write_version(model, version, Path(draft))
            for file in (WEIGHTS_FILE, MANIFEST_FILE):
                (self.path(name, version) / file).write_bytes(Path(draft, file).read_bytes())
        return manifest

    def _claim(self, name: str) -> int:
        for version in count(max(self.versions(name), default=0) + 1):
            self.path(name, version).mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                with (self.path(name, version) / ".claim").open("xb"):
                    pass
                break
        return version

    def _lock(self, name: str) -> AbstractContextManager[object]:
        return nullcontext()  # of two promotions at one moment, the later stands

    def _replace_aliases(self, name: str, text: str) -> None:
        (self.folder / name / ALIASES_FILE).write_text(text)

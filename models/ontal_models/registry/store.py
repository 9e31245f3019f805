"""Named, immutable model versions in a folder.

NAME/1/, NAME/2/, ...   a model each, which appears whole or not at all
NAME/aliases.json       for each alias, the versions that it has named, the current one last
"""

import re
import shutil
import uuid
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from ontal_models.durable_files import replace_file
from ontal_models.errors import InputError
from ontal_models.registry.manifest import NAME_PATTERN, Manifest, read_manifest

if TYPE_CHECKING:  # only loading and storing weights need torch
    from ontal_models.registry.model import Model

ALIASES_FILE = "aliases.json"
PRODUCTION = "production"
LATEST = "latest"
ALIAS_PATTERN = r"[A-Za-z][A-Za-z0-9_.-]{0,63}"


class UnknownModel(InputError):
    pass


class _Aliases(BaseModel):
    format_version: Literal[1] = 1
    history: dict[str, Annotated[list[int], Field(min_length=1)]] = {}


class Registry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if self.versions(path.name))

    def versions(self, name: str) -> list[int]:
        found = (path.name for path in (self.folder / name).glob("[1-9]*"))
        return sorted(int(each) for each in found if each.isdecimal())

    def aliases(self, name: str) -> dict[str, int]:
        return {alias: past[-1] for alias, past in self._read_aliases(name).history.items()}

    def resolve(self, reference: str) -> Manifest:
        """NAME@VERSION, NAME@ALIAS or NAME, which is its promoted version, or else its newest."""
        match = re.fullmatch(f"({NAME_PATTERN})(?:@([0-9]{{1,9}}|{ALIAS_PATTERN}))?", reference)
        if not match or not (versions := self.versions(match[1])):
            raise self._unknown(reference)
        name, wanted = match[1], match[2] or ""
        if wanted.isdecimal():
            version = int(wanted)
        else:
            aliases = {LATEST: versions[-1], **self.aliases(name)}
            version = aliases.get(wanted, 0) if wanted else aliases.get(PRODUCTION, versions[-1])
        if version not in versions:
            raise UnknownModel(f"The model {name} has no version or alias {wanted or version!r}.")
        manifest = read_manifest(self.path(name, version), f"{name}@{version}")
        # The place decides, so that a folder copied in from another registry works.
        return manifest.model_copy(update={"name": name, "version": version})

    def path(self, name: str, version: int) -> Path:
        return self.folder / name / str(version)

    def load(self, reference: str) -> "Model":
        from ontal_models.registry.model import read_model

        manifest = self.resolve(reference)
        return read_model(self.path(manifest.name, manifest.version), manifest)

    def publish(self, model: "Model") -> Manifest:
        """Store the next version. The first is promoted, so later ones serve only once they are."""
        name = model.manifest.name
        try:
            manifest = self._store_version(model)
            with self._lock(name):
                if self.versions(name)[0] == manifest.version and not self.aliases(name):
                    self._write_aliases(name, _Aliases(history={PRODUCTION: [manifest.version]}))
        except OSError as error:
            reason = error.strerror or type(error).__name__
            raise InputError(f"Cannot store the model in {self.folder}: {reason}.") from None
        return manifest

    def promote(self, reference: str, alias: str = PRODUCTION) -> Manifest:
        """Point an alias at a version, which must load. A bare name means its newest version."""
        if not re.fullmatch(ALIAS_PATTERN, alias) or alias == LATEST:
            raise InputError(f"An alias is a word other than {LATEST!r}, not {alias!r}.")
        manifest = self.load(reference if "@" in reference else f"{reference}@{LATEST}").manifest
        with self._lock(manifest.name):
            aliases = self._read_aliases(manifest.name)
            past = aliases.history.setdefault(alias, [])
            if past[-1:] != [manifest.version]:
                past.append(manifest.version)
            self._write_aliases(manifest.name, aliases)
        return manifest

    def rollback(self, name: str, alias: str = PRODUCTION) -> Manifest:
        """Undo the alias's last promotion."""
        if name not in self.names():
            raise self._unknown(name)
        with self._lock(name):
            aliases = self._read_aliases(name)
            past = aliases.history.get(alias, [])
            if len(past) < 2:
                raise InputError(f"{name}@{alias} has no earlier version to go back to.")
            past.pop()
            manifest = self.load(f"{name}@{past[-1]}").manifest
            self._write_aliases(name, aliases)
        return manifest

    def _unknown(self, reference: str) -> UnknownModel:
        """It may reach a client that is not to list the models."""
        if not (names := self.names()):
            hint = "`ontal label` or `ontal train` makes one."
        elif close := get_close_matches(reference[:80], names, n=1):
            hint = f"did you mean {close[0]!r}?"
        else:
            hint = "`ontal models list` shows those that it has."
        return UnknownModel(f"The registry has no model {reference[:200]!r}; {hint}")

    def _store_version(self, model: "Model") -> Manifest:
        name = model.manifest.name
        draft = self.folder / name / f".draft-{uuid.uuid4().hex}"
        try:
            draft.mkdir(parents=True)
            with self._lock(name):
                version = max(self.versions(name), default=0) + 1
                manifest = self._write_version(model, version, draft)
                draft.rename(self.path(name, version))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return manifest

    def _write_version(self, model: "Model", version: int, folder: Path) -> Manifest:
        from ontal_models.registry.model import write_model

        facts = {"version": version, "created": datetime.now(UTC).replace(microsecond=0)}
        return write_model(model, model.manifest.model_copy(update=facts), folder)

    def _lock(self, name: str) -> AbstractContextManager[object]:
        return FileLock(self.folder / name / ".lock")

    def _read_aliases(self, name: str) -> _Aliases:
        try:
            return _Aliases.model_validate_json((self.folder / name / ALIASES_FILE).read_bytes())
        except FileNotFoundError:
            return _Aliases()
        except (OSError, ValidationError):
            raise InputError(f"The aliases.json of the model {name} cannot be read.") from None

    def _write_aliases(self, name: str, aliases: _Aliases) -> None:
        self._replace_aliases(name, aliases.model_dump_json(indent=2) + "\n")

    def _replace_aliases(self, name: str, text: str) -> None:
        replace_file(self.folder / name / ALIASES_FILE, text)

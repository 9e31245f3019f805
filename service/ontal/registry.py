"""The registry that the settings name."""

from pathlib import Path

from ontal.settings import registry_location
from ontal_models.registry.store import Registry


def open_registry() -> Registry:
    location = registry_location().removeprefix("file://")
    if "://" not in location:
        return Registry(Path(location).expanduser())
    from ontal_models.registry.remote import RemoteRegistry

    return RemoteRegistry(location)

"""Joining a Ray cluster, or starting one that speaks to nothing beyond this machine."""

import logging
import os
import secrets
import site
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from ontal.settings import home, registry_location
from ontal_models.errors import InputError

NAMESPACE = "ontal"
CONNECT_SECONDS = 10.0


@dataclass(frozen=True)
class Share:
    """What each of some actors gets of the cluster."""

    count: int
    gpus: int
    environment: dict[str, str]  # an actor applies it before it imports torch

    def options(self) -> dict[str, object]:
        return {"num_cpus": 1, "num_gpus": self.gpus, "scheduling_strategy": "SPREAD"}


def quiet_environment(folder: Path) -> dict[str, str]:
    """For the processes of a Ray that is to stay on loopback. `folder` stands in for the home."""
    # Without this file Ray asks the clouds' metadata services where it runs, reporting or not.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name this holds on Linux too: Ray takes 127.0.0.1 as its address, instead
        # of finding it by pointing a socket at a public one.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Or any user of the machine could run code as this one.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """With no address, a Ray of its own that ends with the block. Ray reads its variables when it
    is imported, so import it only inside the block."""
    if find_spec("ray") is None:
        raise InputError("This needs Ray: pip install 'ontal[cluster]'.")
    with ExitStack() as stack:
        environment = {"RAY_USAGE_STATS_ENABLED": "0"}
        if address is None:
            environment = quiet_environment(Path(stack.enter_context(TemporaryDirectory())))
        stand_in = {name: environment.pop(name) for name in ["HOME"] if name in environment}
        stack.enter_context(_environment(environment))
        with _environment(stand_in):
            _connect(address)
        stack.callback(import_module("ray").shutdown)
        yield


def _connect(address: str | None) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    try:
        if address and (target := urlsplit(address if "://" in address else f"//{address}")).port:
            # Ray itself would keep trying for minutes.
            socket.create_connection((target.hostname, target.port), CONNECT_SECONDS).close()
        ray.init(
            address or "local",
            namespace=NAMESPACE,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )
    except AuthenticationError:
        raise InputError("Ray needs its token: set RAY_AUTH_MODE and RAY_AUTH_TOKEN.") from None
    except (OSError, ValueError):
        raise InputError(f"Cannot reach a Ray cluster at {address or 'this machine'}.") from None


def divide(count: int | None, device: str, is_own: bool) -> Share:
    """By default, one actor for each GPU, or without GPUs, for each machine."""
    import ray

    resources = ray.cluster_resources()
    gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
    count = count or gpus or sum(node["Alive"] for node in ray.nodes())
    if is_own and count > (most := gpus or int(resources["CPU"])):
        raise InputError(f"This machine has room for {most} workers, not {count}.")
    registry = registry_location()
    environment = {
        "ONTAL_HOME": str(home().absolute()),
        "ONTAL_REGISTRY": registry
        if "://" in registry
        else str(Path(registry).expanduser().absolute()),
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS")
        or str(max(1, int(resources["CPU"]) // count)),
    }
    if is_own:
        environment["HOME"] = str(Path.home())
    return Share(count, min(gpus, 1), environment)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value

"""Reaching a server from the command line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from ontal.settings import ConnectionSettings, ServerSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_client import Client, OntalError

AnyClient = TypeVar("AnyClient")

DEFAULT_SERVER = f"{ServerSettings.host}:{ServerSettings.port}"


def make_client(kind: Callable[..., AnyClient], settings: ConnectionSettings) -> AnyClient:
    from ontal_client import Tls

    files = settings.server_ca, settings.client_cert, settings.client_key
    tls = Tls(*files) if settings.tls or any(files) else None
    try:
        return kind(
            settings.server or DEFAULT_SERVER,
            token=settings.token,
            tls=tls,
            reconnect_seconds=settings.reconnect_seconds,
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def explain(error: "OntalError", settings: ConnectionSettings) -> InputError:
    from ontal_client.connection import UNREACHABLE

    server = settings.server or DEFAULT_SERVER
    return InputError(str(error).replace(UNREACHABLE, f"{UNREACHABLE} at {server}"))


@contextmanager
def connected(settings: ConnectionSettings) -> Iterator["Client"]:
    from ontal_client import Client, OntalError

    try:
        with make_client(Client, settings) as client:
            yield client
    except OntalError as error:
        raise explain(error, settings) from None

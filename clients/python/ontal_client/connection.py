"""What the sync and asyncio clients share: credentials and errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from ontal_client.v1 import ontal_pb2 as pb

# Pings find a server that vanished while a subscription was quiet. gRPC's own wait before it
# connects again would grow to two minutes.
CHANNEL_OPTIONS = (
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
)
RECONNECT_SECONDS = 60.0
CALL_TIMEOUT_SECONDS = 60
PAGE_SIZE = 1000
UNREACHABLE = "Cannot reach a server"
SUBSCRIBED = "ontal-subscribed"  # the response header that confirms a Watch


class OntalError(Exception):
    """A call failed. If it was a push, `resume` says how to continue its run."""

    resume: pb.ResumePoint | None = None

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. With no `server_ca`, the public certificate authorities are trusted."""

    server_ca: str | Path | None = None
    client_cert: str | Path | None = None
    client_key: str | Path | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.client_cert) != bool(self.client_key):
            raise ValueError("A client certificate and its key must be given together.")
        files = (self.server_ca, self.client_key, self.client_cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


def token_metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("A token must be printable ASCII.")
    return (("authorization", f"Bearer {token}"),) if token else ()


def translate(error: grpc.RpcError | OntalError) -> OntalError:
    if isinstance(error, OntalError):
        return error
    return failure(error.code(), error.details())


def failure(code: grpc.StatusCode, details: str | None) -> OntalError:
    details = details or code.name
    # The server's own refusals start with "The". gRPC's words put the cause last.
    if code == grpc.StatusCode.UNAVAILABLE and not details.startswith("The "):
        details = f"{UNREACHABLE} ({details.rpartition(': ')[2]})."
    return OntalError(code, details)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise translate(error) from None

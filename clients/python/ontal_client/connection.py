"""What the sync and asyncio clients share: credentials, errors and the opening of a push."""

from dataclasses import dataclass
from pathlib import Path

import grpc

from ontal_client.v1 import ontal_pb2 as pb

# Pings find a server that vanished while a subscription was quiet.
CHANNEL_OPTIONS = (("grpc.keepalive_time_ms", 30_000), ("grpc.http2.max_pings_without_data", 0))
CALL_TIMEOUT_SECONDS = 60
PAGE_SIZE = 1000
SUBSCRIBED = "ontal-subscribed"  # the response header that confirms a Watch


class OntalError(Exception):
    """A call failed. If the server stopped during a push, `resume` says how to continue the run."""

    def __init__(
        self, code: grpc.StatusCode, message: str, resume: pb.ResumePoint | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.resume = resume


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


def translate(error: grpc.RpcError, resume: pb.ResumePoint | None = None) -> OntalError:
    return OntalError(error.code(), error.details() or error.code().name, resume)


class PushState:
    """What a push has learnt from the server so far."""

    #: The run's id and its first model, once the server has accepted the push.
    opened: pb.PushOpened | None = None
    _resume: pb.ResumePoint | None = None
    # gRPC would only log an input's failure. It ends the input, and reaches the caller last.
    _input_error: Exception | None = None

    def _take(self, response: pb.PushResponse) -> pb.Event | pb.Snippet | None:
        match response.WhichOneof("output"):
            case "event":
                return response.event
            case "snippet":
                return response.snippet
            case "opened":
                self.opened = response.opened
            case "resume":
                self._resume = response.resume
        return None

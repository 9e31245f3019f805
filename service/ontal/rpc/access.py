"""Who may call what. With no tokens, only loopback is served, and everyone there may do all."""

import hashlib
import hmac
import ipaddress
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from ontal.settings import ServerSettings
from ontal_models.errors import InputError

MIN_TOKEN_LENGTH = 16
# Probes carry no token, and the API's description is no secret.
PUBLIC_SERVICES = ("/grpc.health.", "/grpc.reflection.")
# Every other method needs the admin role.
ROLE_OF_METHOD = {
    "/ontal.v1.OntalService/Push": "push",
    "/ontal.v1.OntalService/Watch": "read",
    "/ontal.v1.OntalService/ListEvents": "read",
    "/ontal.v1.ClipService/GetClip": "read",
    "/ontal.v1.ClipService/ListClips": "read",
    "/ontal.v1.ClipService/ReadClip": "read",
    "/ontal.v1.OntalService/GetStream": "read",
    "/ontal.v1.OntalService/ListStreams": "read",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        self._digests: list[tuple[bytes, str]] = []
        for role in ("read", "push", "admin"):
            for token in filter(
                None, map(str.strip, getattr(settings, f"{role}_token").split(","))
            ):
                if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
                    raise InputError(
                        f"Each {role} token needs at least {MIN_TOKEN_LENGTH} ASCII characters; "
                        "`openssl rand -hex 24` makes one."
                    )
                self._digests.append((_digest(f"Bearer {token}"), role))
        if not self._digests and not is_loopback(settings.host):
            raise InputError(
                f"Listening on {settings.host!r} needs a token: set ONTAL_ADMIN_TOKEN, "
                "ONTAL_PUSH_TOKEN or ONTAL_READ_TOKEN."
            )

    def refusal(self, authorization: str, role: str) -> tuple[grpc.StatusCode, str] | None:
        if not self._digests:
            return None
        # Digests have one length, and all are compared, so the time taken reveals nothing.
        given = _digest(authorization)
        roles = {held for digest, held in self._digests if hmac.compare_digest(digest, given)}
        if not roles:
            return grpc.StatusCode.UNAUTHENTICATED, "The server needs a valid token."
        if not roles & {role, "admin"}:
            return grpc.StatusCode.PERMISSION_DENIED, f"This needs a token with the {role} role."
        return None


class AccessInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, access: Access) -> None:
        self._access = access

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        method = handler_call_details.method
        authorization = dict(handler_call_details.invocation_metadata).get("authorization", "")
        refusal = self._access.refusal(authorization, ROLE_OF_METHOD.get(method, "admin"))
        if refusal is None or method.startswith(PUBLIC_SERVICES):
            return await continuation(handler_call_details)

        async def refuse(_: object, context: grpc.aio.ServicerContext) -> None:
            await context.abort(*refusal)

        return grpc.stream_stream_rpc_method_handler(refuse)


def tls_context(settings: ServerSettings) -> ssl.SSLContext | None:
    """For HTTP. Making it also checks the files, which gRPC would refuse without saying why."""
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise InputError("TLS needs both --tls-cert and --tls-key.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError:
        raise InputError(
            "The TLS files must be PEM, and the key must be the certificate's and not encrypted."
        ) from None
    return context


def grpc_credentials(settings: ServerSettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    client_ca = settings.client_ca.read_bytes() if settings.client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=bool(client_ca))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()

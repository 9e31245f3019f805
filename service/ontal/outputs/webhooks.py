"""Posts events as the Standard Webhooks specification describes."""

import base64
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

import aiohttp
from standardwebhooks import Webhook

from ontal.outputs.messages import Send, Undelivered, describe, message_id, payload
from ontal.outputs.receivers import Receiver
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

SCHEMES = ("http", "https")
TIMEOUT_SECONDS = 15.0
MIN_SECRET_BYTES = 24
GONE = 410
LONGEST_PAUSE_SECONDS = 3600
# Reading a short answer keeps the connection open for the next event.
MAX_ANSWER_BYTES = 64 << 10


class WebhookSender:
    longest_retry_seconds = 60.0

    def __init__(self, receiver: Receiver, default_secret: str) -> None:
        secrets = (receiver.secret or default_secret).split(",")
        self._signers = [_signer(secret.strip()) for secret in secrets]
        self._url, self._tls = receiver.address, receiver.tls_context()

    async def connect(self, deliver: Callable[[Send], Awaitable[None]]) -> None:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        ) as session:
            await deliver(partial(self._post, session))

    async def _post(self, session: aiohttp.ClientSession, event: pb.Event) -> None:
        id, body, now = message_id(event), payload(event), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "ontal",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                signer.sign(id, now, body.decode()) for signer in self._signers
            ),
        }
        try:
            posting = session.post(self._url, data=body, headers=headers, allow_redirects=False)
            async with posting as answer:
                if (answer.content_length or MAX_ANSWER_BYTES) < MAX_ANSWER_BYTES:
                    await answer.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Undelivered(describe(error)) from None
        if answer.status == GONE:
            raise Undelivered("it answered 410, and gets no more until a restart", float("inf"))
        if not 200 <= answer.status < 300:
            asked = answer.headers.get("Retry-After", "")
            pause = min(float(asked), LONGEST_PAUSE_SECONDS) if asked.isdecimal() else 0
            raise Undelivered(f"it answered {answer.status}", pause)


def _signer(secret: str) -> Webhook:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise InputError(
            f"It needs a secret of at least {MIN_SECRET_BYTES} bytes in base64: set "
            "ONTAL_WEBHOOK_SECRET to the output of `echo whsec_$(openssl rand -base64 32)`."
        )
    return Webhook(key)

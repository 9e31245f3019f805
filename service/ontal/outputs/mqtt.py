"""Publishes events to an MQTT broker at QoS 1, and says there whether the server is up."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import aiomqtt

from ontal.events.kinds import kind_of
from ontal.outputs.messages import Send, Undelivered, payload
from ontal.outputs.receivers import Receiver
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

SCHEMES = ("mqtt", "mqtts")
ONLINE, OFFLINE = b"online", b"offline"
KEEPALIVE_SECONDS = 15
TIMEOUT_SECONDS = 10.0
FAREWELL_SECONDS = 1.0

# The library would report every failed attempt; the delivery reports the first.
_SILENT = logging.Logger("mqtt", logging.CRITICAL)


class MqttSender:
    longest_retry_seconds = 5.0

    def __init__(self, receiver: Receiver) -> None:
        address = self._address = receiver.address
        self._prefix = address.path.strip("/") or "ontal"
        if receiver.secret or address.query_string:
            raise InputError("It takes no secret or query; the user and password go in the URL.")
        if set(self._prefix) & set("+#$") or not self._prefix.isprintable():
            raise InputError("A topic prefix cannot hold +, #, $ or control characters.")
        self._status = f"{self._prefix}/status"
        self._tls = receiver.tls_context() if address.scheme == "mqtts" else None

    async def connect(self, deliver: Callable[[Send], Awaitable[None]]) -> None:
        address = self._address
        client = aiomqtt.Client(
            address.raw_host or "",
            address.explicit_port or (8883 if self._tls else 1883),
            username=address.user,
            password=address.password,
            identifier=f"ontal{uuid.uuid4().hex[:16]}",
            will=aiomqtt.Will(self._status, OFFLINE, qos=1, retain=True),
            tls_context=self._tls,
            keepalive=KEEPALIVE_SECONDS,
            timeout=TIMEOUT_SECONDS,
            logger=_SILENT,
        )
        try:
            async with client:
                try:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(self._stay_online(client, group))
                        await self._say_online(client)
                        await _cancellable(client.subscribe(self._status, qos=1))
                        await deliver(partial(self._publish, client))
                finally:  # a clean disconnection discards the will
                    with suppress(aiomqtt.MqttError):
                        await client.publish(
                            self._status, OFFLINE, qos=1, retain=True, timeout=FAREWELL_SECONDS
                        )
        except (aiomqtt.MqttError, ExceptionGroup) as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            if isinstance(cause, aiomqtt.MqttError):
                raise Undelivered(str(cause).rstrip(".")) from None
            raise cause from None

    async def _stay_online(self, client: aiomqtt.Client, group: asyncio.TaskGroup) -> None:
        """Fails as soon as the connection does. It also overrules a predecessor's late will."""
        async for message in client.messages:
            if message.payload == OFFLINE:  # a broker that is shutting down also sends our own
                group.create_task(self._say_online(client))

    async def _say_online(self, client: aiomqtt.Client) -> None:
        await _cancellable(client.publish(self._status, ONLINE, qos=1, retain=True))

    async def _publish(self, client: aiomqtt.Client, event: pb.Event) -> None:
        names = filter(None, (event.stream, kind_of(event), event.label))
        levels = "/".join(quote(name, safe="") for name in names)
        await _cancellable(client.publish(f"{self._prefix}/events/{levels}", payload(event), qos=1))


async def _cancellable(call: Awaitable[object]) -> None:
    """The library waits with `wait_for`, which on Python 3.11 can swallow a cancellation."""
    await call
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError

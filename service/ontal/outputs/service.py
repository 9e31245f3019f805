"""Starts a delivery for each receiver in the settings, and reports on them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ontal.errors import StoreDown
from ontal.events.log import EventLog
from ontal.outputs import mqtt, webhooks
from ontal.outputs.delivery import Delivery
from ontal.outputs.messages import Sender
from ontal.outputs.receivers import Receiver
from ontal.pipeline import Pipeline
from ontal.settings import ServerSettings
from ontal_models.errors import InputError

DRAIN_SECONDS = 2.0
METRICS = (
    (GaugeMetricFamily, "backlog", "Events that wait for a receiver."),
    (GaugeMetricFamily, "backlog_seconds", "The age of the oldest of them."),
    (CounterMetricFamily, "delivered", "Events that a receiver has acknowledged."),
    (CounterMetricFamily, "failures", "Failed attempts to connect or deliver."),
    (CounterMetricFamily, "expiries", "Times that the log dropped events which still waited."),
)


def read_receivers(settings: ServerSettings) -> dict[str, tuple[Receiver, Sender]]:
    """By the name of each one's lease and cursor."""
    found: dict[str, tuple[Receiver, Sender]] = {}
    for kind, entries in (("webhook", settings.webhook), ("mqtt", settings.mqtt)):
        for number, entry in enumerate(entries or [], 1):
            try:
                sender: Sender
                if kind == "webhook":
                    receiver = Receiver.read(entry, webhooks.SCHEMES)
                    sender = webhooks.WebhookSender(receiver, settings.webhook_secret)
                else:
                    receiver = Receiver.read(entry, mqtt.SCHEMES)
                    sender = mqtt.MqttSender(receiver)
                if (name := f"{kind}/{receiver.label}") in found:
                    raise InputError("It is listed twice; give each a `name` of its own.")
            except InputError as error:
                raise InputError(f"In the settings, {kind} {number}: {error}") from None
            found[name] = receiver, sender
    return found


@asynccontextmanager
async def open_outputs(
    receivers: Mapping[str, tuple[Receiver, Sender]], pipeline: Pipeline
) -> AsyncIterator[None]:
    events, leases = pipeline.log, pipeline.leases
    now = await events.head() if receivers else ""
    deliveries = [
        Delivery(name, sender, receiver.filter, events, now)
        for name, (receiver, sender) in receivers.items()
    ]
    pipeline.metrics.registry.register(_DeliveryCollector(deliveries))
    tasks = [asyncio.create_task(leases.run_alone(each.name, each.run)) for each in deliveries]
    for task in tasks:
        pipeline.health.watch(task)
    try:
        yield
    finally:
        if deliveries:
            await _let_catch_up(deliveries, events)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _let_catch_up(deliveries: list[Delivery], events: EventLog) -> None:
    """A stopping server's last events are among the most wanted. The rest wait for a restart."""
    with suppress(TimeoutError, StoreDown):
        async with asyncio.timeout(DRAIN_SECONDS):
            while True:
                head = await events.head()
                if all(each.problem or each.cursor in (None, head) for each in deliveries):
                    return
                await asyncio.sleep(0.02)


class _DeliveryCollector(Collector):
    def __init__(self, deliveries: list[Delivery]) -> None:
        self._deliveries = deliveries

    def collect(self) -> Iterator[Metric]:
        for family, name, documentation in METRICS:
            metric = family(f"ontal_output_{name}", documentation, labels=["receiver"])
            for delivery in self._deliveries:
                if delivery.cursor is not None:  # in a cluster, one worker reports each receiver
                    metric.add_metric([delivery.name], getattr(delivery, name))
            yield metric

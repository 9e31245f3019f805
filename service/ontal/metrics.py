"""Prometheus metrics. Each server has a registry of its own."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10)
STAGES = ("decode", "queue", "backbone", "head", "total", "store")
# Clients name a preview's actions as they like. Classes beyond this many are counted as one.
MAX_CLASSES = 1000
OTHER_CLASSES = "(other)"


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("ontal_build", "The version of ontal.", registry=registry).info(
            {"version": version("ontal")}
        )
        self.ready = Gauge("ontal_ready", "Whether the server is ready.", registry=registry)
        self.max_streams = Gauge("ontal_max_streams", "The limit of streams.", registry=registry)
        self._classes = {""}  # gaps and outages have none
        self.compute = Info("ontal_compute", "The device and precision in use.", registry=registry)
        self.events = Counter(
            "ontal_events", "Events emitted.", ["kind", "label"], registry=registry
        )
        self.decoder_crashes = Counter(
            "ontal_decoder_crashes", "Decoders that died or hung.", registry=registry
        )
        self.subscribers = Gauge("ontal_subscribers", "Open Watch calls.", registry=registry)
        self.store_up = Gauge("ontal_store_up", "Whether the store answers.", registry=registry)
        self.store_waiting = Gauge(
            "ontal_store_waiting_messages", "Messages that wait for the store.", registry=registry
        )
        self.batch_size = Histogram(
            "ontal_batch_size",
            "Snippets in a batch.",
            buckets=[2**power for power in range(10)],
            registry=registry,
        )
        stage_seconds = Histogram(
            "ontal_stage_duration_seconds",
            "A snippet's time in each stage.",
            ["stage"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self.stages = {stage: stage_seconds.labels(stage) for stage in STAGES}

    def expect_classes(self, classes: Iterable[str]) -> None:
        """Prometheus sees an increase only from an earlier value, so each series starts at 0."""
        for label in classes:
            for kind in ("started", "completed", "cancelled"):
                self.events.labels(kind, self._bounded(label))
        for kind in ("gap", "offline", "online"):
            self.events.labels(kind, "")

    def count_event(self, kind: str, label: str) -> None:
        self.events.labels(kind, self._bounded(label)).inc()

    def _bounded(self, label: str) -> str:
        if len(self._classes) <= MAX_CLASSES:
            self._classes.add(label)
        return label if label in self._classes else OTHER_CLASSES


class StreamCollector(Collector):
    """Reads the streams at each scrape, so that a stream's labels vanish with it."""

    def __init__(self, describe_streams: Callable[[], Iterable[pb.Stream]]) -> None:
        self._describe_streams = describe_streams

    def collect(self) -> Iterator[Metric]:
        streams = list(self._describe_streams())
        yield GaugeMetricFamily("ontal_streams", "Open streams.", len(streams))
        labels = ["stream", "state", "model", "decoder"]
        info = GaugeMetricFamily("ontal_stream_info", "What a stream uses.", labels=labels)
        for stream in streams:
            state = to_dict(stream)["state"]
            info.add_metric([stream.config.id, state, stream.model, stream.decoder], 1)
        yield info
        for family, name, documentation, read in _PER_STREAM:
            metric = family(f"ontal_stream_{name}", documentation, labels=["stream"])
            for stream in streams:
                metric.add_metric([stream.config.id], read(stream))
            yield metric


_Family = type[GaugeMetricFamily] | type[CounterMetricFamily]
_PER_STREAM: list[tuple[_Family, str, str, Callable[[pb.Stream], float]]] = [
    (
        GaugeMetricFamily,
        "lag_seconds",
        "Arrival to decision.",
        lambda s: s.lag.ToNanoseconds() / 1e9,
    ),
    (CounterMetricFamily, "analysed_seconds", "Video analysed.", lambda s: s.analysed_seconds),
    (CounterMetricFamily, "gap_seconds", "Video not analysed.", lambda s: s.gap_seconds),
    (CounterMetricFamily, "reconnects", "Attempts after the first.", lambda s: s.reconnects),
]

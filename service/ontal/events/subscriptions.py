"""Live readers. Each has a bounded queue, and is told if it ever misses an event."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ontal.errors import OverCapacity, ServerStopping
from ontal.mailbox import Mailbox
from ontal_client.v1 import ontal_pb2 as pb

MAX_SUBSCRIBERS = 256
MAX_UNREAD = 10_000


@dataclass(eq=False)
class Subscriber:
    streams: frozenset[str]  # empty for all
    snippets: bool
    unread: Mailbox[pb.Event | pb.Snippet] = field(default_factory=Mailbox)

    def offer(self, message: pb.Event | pb.Snippet) -> None:
        if self.streams and message.stream not in self.streams:
            return
        if isinstance(message, pb.Snippet) and not self.snippets:
            return
        if len(self.unread.items) < MAX_UNREAD:
            self.unread.put(message)
        else:
            problem = f"The reader fell {MAX_UNREAD} messages behind and has missed later ones."
            self.unread.end(OverCapacity(problem))


class Subscriptions:
    def __init__(self) -> None:
        self._subscribers: set[Subscriber] = set()

    def __len__(self) -> int:
        return len(self._subscribers)

    @property
    def want_snippets(self) -> bool:
        return any(subscriber.snippets for subscriber in self._subscribers)

    @contextmanager
    def subscribe(self, streams: Collection[str], snippets: bool) -> Iterator[Subscriber]:
        if len(self._subscribers) >= MAX_SUBSCRIBERS:
            raise OverCapacity(f"The server has its limit of {MAX_SUBSCRIBERS} subscribers.")
        subscriber = Subscriber(frozenset(streams), snippets)
        self._subscribers.add(subscriber)
        try:
            yield subscriber
        finally:
            self._subscribers.remove(subscriber)

    def publish(self, message: pb.Event | pb.Snippet) -> None:
        for subscriber in self._subscribers:
            subscriber.offer(message)

    def close(self) -> None:
        for subscriber in self._subscribers:
            subscriber.unread.end(ServerStopping())

"""Readers of snippets, which are not stored. Each has a bounded queue, and is told if it ever
misses a message. Readers of events alone follow the log, and are only counted here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ontal.errors import OverCapacity, ServerStopping
from ontal.events.filters import Selection
from ontal.events.journal import Message
from ontal.mailbox import Mailbox
from ontal_client.v1 import ontal_pb2 as pb

MAX_SUBSCRIBERS = 256
MAX_UNREAD = 10_000


@dataclass(eq=False)
class Subscriber:
    snippets: bool
    selection: Selection = field(default_factory=Selection)
    unread: Mailbox[Message] = field(default_factory=Mailbox)

    def offer(self, message: Message) -> None:
        streams = self.selection.streams
        if isinstance(message, pb.Event) and not self.selection.matches(message):
            return
        if isinstance(message, pb.Snippet) and not (
            self.snippets and (not streams or message.stream in streams)
        ):
            return
        if len(self.unread.items) < MAX_UNREAD:
            self.unread.put(message)
        else:
            problem = f"The reader fell {MAX_UNREAD} messages behind and has missed later ones."
            self.unread.end(OverCapacity(problem))


class Subscriptions:
    def __init__(self) -> None:
        self._subscribers: set[Subscriber] = set()
        self._closed = False

    def __len__(self) -> int:
        return len(self._subscribers)

    @property
    def want_snippets(self) -> bool:
        return any(subscriber.snippets for subscriber in self._subscribers)

    @contextmanager
    def subscribe(self, selection: Selection, snippets: bool) -> Iterator[Subscriber]:
        if self._closed:
            raise ServerStopping
        if len(self._subscribers) >= MAX_SUBSCRIBERS:
            raise OverCapacity(f"The server has its limit of {MAX_SUBSCRIBERS} subscribers.")
        subscriber = Subscriber(snippets, selection)
        self._subscribers.add(subscriber)
        try:
            yield subscriber
        finally:
            self._subscribers.remove(subscriber)

    def publish(self, message: pb.Event | pb.Snippet) -> None:
        for subscriber in self._subscribers:
            if subscriber.snippets:
                subscriber.offer(message)

    def close(self) -> None:
        self._closed = True
        for subscriber in self._subscribers:
            subscriber.unread.end(ServerStopping())

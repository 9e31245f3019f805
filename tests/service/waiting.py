"""Waiting for things to happen, without sleeping for fixed times."""

import threading
import time

from ontal_client import Event, OntalError


def wait_for(condition, seconds=60):
    """Return the condition's first true value. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value


class Collector:
    """Reads a push or a subscription on a thread of its own."""

    def __init__(self, messages):
        self.messages, self.error = [], None
        self._thread = threading.Thread(target=self._read, args=[messages], daemon=True)
        self._thread.start()

    def _read(self, messages):
        try:
            for message in messages:
                self.messages.append(message)
        except OntalError as error:
            self.error = error

    def join(self):
        self._thread.join(120)
        assert not self._thread.is_alive()
        return self.messages

    def events(self, *kinds, stream=None):
        return [
            message
            for message in list(self.messages)
            if isinstance(message, Event)
            and (not kinds or message.kind in kinds)
            and stream in (None, message.stream)
        ]

    def snippets(self, stream=None):
        return [
            message
            for message in list(self.messages)
            if not isinstance(message, Event) and stream in (None, message.stream)
        ]

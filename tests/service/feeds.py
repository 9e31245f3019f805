"""Inputs that a test hands to a push piece by piece."""

import queue

from ontal_client import Client
from tests.service.waiting import Collector, wait_for


class Feed(Collector):
    """A push on a connection of its own, which `cancel` drops."""

    def __init__(self, client, config, reconnect_seconds=0, **options):
        self._requests = queue.Queue()
        self._client = Client(client.address, reconnect_seconds=reconnect_seconds)
        inputs = iter(self._requests.get, None)
        self.push = self._client.push(config, inputs, snippets=True, **options)
        super().__init__(self.push)
        wait_for(lambda: self.push.opened or self.error)

    @property
    def unread(self):
        return self._requests.qsize()

    def send(self, requests, until_snippets=0):
        for request in requests:
            self._requests.put(request)
        wait_for(lambda: len(self.snippets()) >= until_snippets)

    def end(self):
        self._requests.put(None)
        return self.join()

    def cancel(self):
        self._client.close()
        self.end()


def one_by_one(requests):
    """The same video with one packet in each request."""
    for request in requests:
        if not request.HasField("packets"):
            yield request
        for packet in request.packets.packets:
            single = type(request)()
            single.packets.packets.append(packet)
            yield single

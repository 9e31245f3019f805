"""Two servers share four cameras. One is killed or frozen, and the other must take over."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

from ontal_client import GAP, Client
from ontal_client.v1.ontal_pb2 import STREAM_STATE_ONLINE
from tests.service.expectations import assert_well_formed, everything
from tests.service.live_sources import HttpCamera
from tests.service.server_process import ServerProcess
from tests.service.waiting import Collector, wait_for

CAMERAS = [f"camera {number}" for number in range(4)]
NO_SERVER = "no server was pulling the camera"


def run_failover(home: Path, store: str, faults: list[str], **settings: object) -> list[float]:
    """For each fault, "kill" or "freeze", the seconds until every camera was analysed again."""
    with ExitStack() as stack:
        url = stack.enter_context(closing(HttpCamera())).url
        steady = stack.enter_context(closing(ServerProcess(home, store, **settings)))
        client = stack.enter_context(Client(steady.address, reconnect_seconds=0))
        watched = Collector(client.watch(CAMERAS))
        for id in CAMERAS:
            client.add_stream(everything(id), url)
        own = client.get_stream(CAMERAS[0]).worker
        victim, seconds = stack.enter_context(closing(ServerProcess(home, store, **settings))), []
        for fault in faults:
            lost = wait_for(lambda: _settled_elsewhere(client, own))
            seen, at = len(watched.messages), time.monotonic()
            victim.kill() if fault == "kill" else victim.freeze()
            # The gap is reported with the first snippet after it.
            wait_for(lambda seen=seen, lost=lost: _with_gaps(watched.messages[seen:]) >= lost)
            seconds.append(time.monotonic() - at)
            assert {stream.worker for stream in client.list_streams()} == {own}
            victim.start() if fault == "kill" else victim.wake()
        wait_for(lambda: _settled_elsewhere(client, own))
        for id in CAMERAS:
            client.remove_stream(id)  # half of them on the other server
        stored = list(client.events(CAMERAS))
    for id in CAMERAS:
        # Had a frozen server written, it would have repeated its successor's numbers.
        events = [event for event in stored if event.stream == id]
        assert_well_formed(events)
        assert (events[0].sequence, len({event.run for event in events})) == (1, 1)
    return seconds


def _with_gaps(events: list) -> set[str]:
    return {event.stream for event in events if event.kind == GAP and event.reason == NO_SERVER}


def _settled_elsewhere(client: Client, own: str) -> set[str]:
    """The other server's cameras, once it has had its half for a second."""
    others = {
        stream.config.id
        for stream in client.list_streams()
        if stream.worker != own and stream.state == STREAM_STATE_ONLINE
        if stream.analysed_seconds >= 1
    }
    return others if len(others) == len(CAMERAS) // 2 else set()

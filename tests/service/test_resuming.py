"""Pushes whose connection breaks."""

import asyncio
import socket
import socketserver
import threading
from contextlib import closing, suppress

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.ingest.reporting import Reporter
from ontal_client import STARTED, AsyncClient, Client, backlog, container, features, frames, video
from ontal_client.backlog import Backlog
from ontal_client.v1 import ontal_pb2 as pb
from tests.drawn_videos import write_video
from tests.service.expectations import (
    assert_same,
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.live_sources import free_ports
from tests.service.models import publish_tiny
from tests.service.server_process import ServerProcess
from tests.service.waiting import Collector, wait_for


class Cable:
    """A proxy whose connections can be cut. The server may be left to think them alive."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target, self._pairs = (host, int(port)), []
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._handle)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def cut(self, server_notices=True):
        for pair in self._pairs:
            for end in pair if server_notices else pair[:1]:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for _, far in self._pairs:
            far.close()

    def _handle(self, near, *_):
        self._pairs.append((near, far := socket.create_connection(self._target)))
        threading.Thread(target=self._copy, args=[far, near], daemon=True).start()
        self._copy(near, far)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


@pytest.fixture
def cabled(serve, stack):
    served = serve(checkpoint_seconds=0)
    return served.client, stack.enter_context(closing(Cable(served.server.address)))


def raw_frames(path):
    with av.open(str(path)) as file:
        return frames([(f.time, f.to_ndarray(format="rgb24")) for f in file.decode(video=0)])


@pytest.mark.parametrize("kind", ["packets", "frames", "features"])
def test_a_cut_connection_changes_no_event(cabled, clip, rows, kind):
    client, cable = cabled
    inputs = {"packets": one_by_one(video(clip)), "frames": raw_frames(clip)}
    requests = list(inputs.get(kind) or features(rows(48)))
    expected = list(client.push(everything(), requests))
    feed, third = Feed(cable, everything(), reconnect_seconds=60), len(requests) // 3
    for part, server_notices in enumerate((True, False)):
        feed.send(requests[part * third :][:third], until_snippets=16 * part + 13)
        cable.cut(server_notices)
        wait_for(lambda part=part: feed.push.resumes > part)
    feed.send(requests[2 * third :])
    feed.end()
    assert_same(feed.events(), expected)
    assert_well_formed(feed.messages)


def test_a_removed_push_cannot_be_resumed_but_can_begin_anew(client, rows):
    requests = list(features(rows(8)))
    feed = Feed(client, everything())
    feed.send(requests, until_snippets=8)
    client.remove_stream("stream")
    feed.end()
    with refused("ABORTED", "was removed"):
        list(client.push(everything(), requests, resume=feed.push.opened.resume))
    assert list(client.push(everything(), requests, snippets=True))


def test_the_asyncio_client_resumes_too(cabled, clip):
    client, cable = cabled

    async def push():
        async def requests():
            for number, request in enumerate(one_by_one(video(clip))):
                if number % 100 == 99:
                    cable.cut()
                await asyncio.sleep(0.002)
                yield request

        async with AsyncClient(cable.address) as cut:
            pushing = cut.push(everything(), requests())
            return [event async for event in pushing], pushing.resumes

    events, resumes = asyncio.run(push())
    assert resumes
    assert_same(events, list(client.push(everything(), video(clip))))


def test_a_resume_after_the_last_snippet_knows_where_the_video_ended(cabled, tmp_path, monkeypatch):
    client, _ = cabled
    requests = list(video(write_video(tmp_path / "clip.mp4", seconds=7.125)))
    expected, report = list(client.push(everything("whole"), requests)), Reporter.report

    def dying(self, result):
        report(self, result)
        self.is_detached |= self.run.position_seconds == 7.25

    with monkeypatch.context() as patched:
        patched.setattr(Reporter, "report", dying)
        before = list(first := client.push(everything(), requests))
    point = pb.ResumePoint(run=first.opened.run, sequence=before[-1].sequence)
    after = list(client.push(everything(), requests, resume=point))
    assert any(event.truncated for event in after)
    assert_same(before + after, expected)


def test_a_resume_gets_missed_events_and_the_checkpoints_model(serve, registry, recipe, rows):
    client = serve(resume_seconds=600).client
    requests = list(features(rows()))
    feed = Feed(client, everything(), reconnect_seconds=1e-9)
    feed.send(requests[:60], until_snippets=60)
    feed.cancel()
    wait_for(lambda: not client.list_streams())
    publish_tiny(registry, recipe, seed=1)
    registry.promote("tiny@2")
    resumed = client.push(everything(), requests, resume=pb.ResumePoint(run=feed.push.opened.run))
    events = list(resumed)
    assert events[: len(feed.events())] == feed.events()
    assert (resumed.opened.model.reference, events[-1].model) == ("tiny@1", "tiny@2")
    assert_well_formed(events)
    list(client.push(everything(), []))
    with refused("FAILED_PRECONDITION", "another has begun"):
        list(client.push(everything(), [], resume=feed.error.resume))


def test_container_bytes_are_not_resumed(cabled, tmp_path):
    feed = Feed(cable := cabled[1], everything(), reconnect_seconds=60)
    feed.send(container([write_video(tmp_path / "clip.ts", seconds=8).read_bytes()]), 1)
    cable.cut()
    feed.join()
    assert (feed.error.code.name, feed.push.resumes) == ("UNAVAILABLE", 0)


def test_video_beyond_the_backlog_becomes_a_gap(cabled, clip, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 1)
    feed, requests = (
        Feed(cabled[1], everything(), reconnect_seconds=60),
        list(one_by_one(video(clip))),
    )
    feed.send(requests[:100], until_snippets=15)
    cabled[1].cut()
    wait_for(lambda: feed.push.resumes)
    feed.send(requests[100:])
    [gap] = gaps(feed.end())
    assert 3.75 <= gap.start_seconds < gap.end_seconds == 4.5
    assert covered_seconds(feed.messages[feed.messages.index(gap) + 1 :], start=4.5) == 12


def test_a_live_source_is_read_while_the_server_is_away(serve, clip):
    port, requests = free_ports(1)[0], list(one_by_one(video(clip)))
    first = serve(port=port)
    feed = Feed(first.client, everything(), reconnect_seconds=60, live=True)
    feed.send(requests[:100], until_snippets=14)
    first.stop()
    feed.send(requests[100:])
    wait_for(lambda: not feed.unread)
    serve(port=port)
    assert (covered_seconds(feed.end()), feed.push.resumes) == (12, 1)
    assert_well_formed(feed.messages)


def test_actions_are_closed_after_a_kill_even_if_no_sender_returns(store_url, registry, home, rows):
    server = ServerProcess(home, store_url, resume_seconds=1, lease_seconds=1)
    with closing(server), Client(server.address) as client:
        feeds = [Feed(client, everything(id)) for id in ("abandoned", "replaced")]
        for number, request in enumerate(features(rows()), 1):
            for feed in feeds:
                feed.send([request], until_snippets=number)
            if STARTED in {event.id: event.kind for event in feeds[0].events()}.values():
                break
        watched = Collector(client.watch(from_start=True))
        wait_for(lambda: len(watched.events()) == sum(len(feed.events()) for feed in feeds))
        server.kill()
        server.start()
        wait_for(lambda: _is_accepted(client.push(everything("replaced"), [])))
        wait_for(lambda: _is_closed(watched))
        for feed in feeds:
            events = [event for event in client.events() if event.run == feed.push.opened.run]
            assert_well_formed(events)
            assert events[-1].truncated


def _is_accepted(push):
    Collector(push).join()
    return push.opened


def _is_closed(watched):
    events = watched.events()
    return events and STARTED not in {event.id: event.kind for event in events}.values()


@given(st.lists(st.integers(1, 30), min_size=2, max_size=12), st.integers(1, 8), st.data())
def test_the_backlog_begins_at_a_keyframe_before_the_lead(groups, per_request, data):
    keyframes = [sum(groups[:index]) for index in range(len(groups))]
    packets = [pb.Packet(pts=at, keyframe=at in keyframes) for at in range(sum(groups))]
    kept, format = Backlog(0), pb.VideoFormat(time_base=pb.Fraction(numerator=1, denominator=1))
    kept.add(pb.PushRequest(format=format))
    for at in range(0, len(packets), per_request):
        kept.add(pb.PushRequest(packets=pb.Packets(packets=packets[at : at + per_request])))
    position = data.draw(st.integers(1, len(packets)))
    kept.acknowledge(pb.ResumePoint(source_seconds=position, lead_seconds=4), 1)
    first, *rest = kept.requests()
    left = [packet.pts for request in rest for packet in request.packets.packets]
    needed = max(at for at in keyframes if at <= max(0, position - 4))
    assert first.format == format
    assert left == list(range(left[0], len(packets)))
    assert needed - per_request < left[0] <= needed

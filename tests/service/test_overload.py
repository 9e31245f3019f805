"""Too much video, too little memory, crashing decoders, and clients that stop."""

import os
import signal
import time
from collections import Counter

import grpc
import pytest
import torch

from ontal.events import subscriptions
from ontal.ingest import analysis, decoders, push, worker_jobs
from ontal_client import COMPLETED, features, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub
from ontal_models.backbones.backbone import Backbone
from ontal_models.oat.detector import Detector
from tests.drawn_videos import write_video
from tests.service.expectations import (
    assert_same,
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
    snippets,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.processes import worker_hosts, workers
from tests.service.scraping import scrape
from tests.service.waiting import Collector, wait_for


def run(client, inputs, id="stream", **options):
    return list(client.push(everything(id), inputs, snippets=True, **options))


def test_a_file_loses_nothing_behind_a_slow_backbone(serve, clip, slow_backbone):
    client = serve(max_lag_seconds=0.1).client
    expected = run(client, video(clip))
    slow_backbone(0.02)
    assert_same(run(client, video(clip)), expected)


def test_live_streams_shed_fairly_and_say_what_they_skipped(serve, tmp_path, slow_backbone):
    path = write_video(tmp_path / "clip.mp4", seconds=6)
    client = serve(max_lag_seconds=1).client
    slow_backbone(0.125)  # room for two streams of the four
    pushes = [
        Collector(
            client.push(everything(id), video(path, real_speed=True), live=True, snippets=True)
        )
        for id in "abcd"
    ]
    analysed = []
    for messages in (each.join() for each in pushes):
        assert covered_seconds(messages) == 6
        assert {gap.reason for gap in gaps(messages)} == {"overload"}
        assert_well_formed(messages)
        waits = [s.decode.ToMilliseconds() + s.queue.ToMilliseconds() for s in snippets(messages)]
        assert max(waits) < 1100
        analysed.append(len(waits))
    assert min(analysed) >= 0.7 * max(analysed)


@pytest.fixture
def decoding_in_threads(monkeypatch):
    """The arrangement that NVDEC uses, with the software decoder in its place."""
    monkeypatch.setattr(
        analysis, "open_decoder", lambda plan, *_: decoders.decoder_in_thread(plan, None)
    )


def test_decoding_in_this_process_gives_the_same_events(client, clip, request):
    expected = run(client, video(clip))
    request.getfixturevalue("decoding_in_threads")
    assert_same(run(client, video(clip)), expected)


@pytest.mark.usefixtures("decoding_in_threads")
def test_a_slow_decoder_skips_to_a_keyframe(serve, tmp_path, monkeypatch):
    def slowly(stream, batch):
        time.sleep(0.08 * sum(not isinstance(item, worker_jobs.Skipped) for item in batch or ()))
        return worker_jobs.decode(stream, batch)

    monkeypatch.setattr(decoders, "decode", slowly)
    path = write_video(tmp_path / "clip.mp4", seconds=5)
    messages = run(serve(max_lag_seconds=1).client, video(path, real_speed=True), live=True)
    assert covered_seconds(messages) == 5
    assert {gap.reason for gap in gaps(messages)} == {"overload"}
    assert snippets(messages)


def test_a_long_loss_is_reported_before_it_ends(client, tmp_path):
    path = write_video(tmp_path / "clip.mp4", seconds=16, fps=4, keyframe_interval=1000)
    requests = list(one_by_one(video(path)))
    requests[5].packets.packets[0].data = b"\xff" * 200
    feed = Feed(client, everything(), live=True)
    feed.send(requests)
    wait_for(lambda: gaps(feed.messages))
    assert covered_seconds(feed.end()) == 16


@pytest.mark.parametrize("sent", [1, 102, 289])
def test_a_decoder_crash_costs_one_stream_a_gap(serve, clip, sent):
    served, requests = serve(http_port=0), list(one_by_one(video(clip)))
    expected = run(served.client, requests)
    wait_for(lambda: not workers())
    victim = Feed(served.client, everything("victim"))
    victim.send(requests[:sent], until_snippets=sent // 6 - 2)
    [decoder] = wait_for(workers)
    bystander = Feed(served.client, everything("bystander"))
    bystander.send(requests[:100], until_snippets=10)
    os.kill(decoder, signal.SIGSEGV)
    victim.send(requests[sent:])
    bystander.send(requests[100:])

    assert_same(bystander.end(), expected)
    messages = victim.end()
    assert victim.error is None
    assert covered_seconds(messages) == 12
    assert_well_formed(messages)
    assert scrape(served.server)["ontal_decoder_crashes_total"] == 1
    if sent == 102:
        [gap] = gaps(messages)
        assert gap.reason == "the decoder crashed"
        assert 3.5 <= gap.start_seconds < gap.end_seconds <= 5


def test_the_worker_host_is_replaced_if_it_dies(client, clip):
    expected = run(client, video(clip))
    [host] = worker_hosts()
    os.kill(host, signal.SIGKILL)
    wait_for(lambda: not worker_hosts())
    assert_same(run(client, video(clip)), expected)


def test_running_out_of_memory_costs_one_stream_a_gap(serve, clip, tmp_path, monkeypatch):
    client, embed = serve(batch_wait_seconds=0.05).client, Backbone.embed
    expected = run(client, video(clip))
    black = write_video(tmp_path / "black.mp4", seconds=6, draw=lambda *_: _black())

    def short_of_memory(self, histories, batch):
        if len(batch) > 2 or any(s.index == 9 and s.pictures[0].max() < 9 for s in batch):
            raise torch.OutOfMemoryError
        return embed(self, histories, batch)

    monkeypatch.setattr(Backbone, "embed", short_of_memory)
    bystander = Collector(client.push(everything("bystander"), video(clip), snippets=True))
    messages = run(client, video(black))
    assert_same(bystander.join(), expected)
    assert [(g.start_seconds, g.end_seconds, g.reason) for g in gaps(messages)] == [
        (2.25, 2.5, "out of memory")
    ]
    assert covered_seconds(messages) == 6


def _black():
    return torch.zeros(64, 96, 3, dtype=torch.uint8).numpy()


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
def test_a_failing_detector_still_closes_what_it_started(client, rows, monkeypatch, error):
    step, calls = Detector.step, iter(range(1000))

    def failing(self, *arguments):
        if next(calls) == 50:
            raise error
        return step(self, *arguments)

    monkeypatch.setattr(Detector, "step", failing)
    pushed = Collector(client.push(everything(), features(rows()), snippets=True))
    assert_well_formed(pushed.join())
    assert (covered_seconds(pushed.messages), len(gaps(pushed.messages))) == (30, 1)
    assert covered_seconds(run(client, features(rows()))) == 30


def test_a_cancel_that_meets_the_idle_timer_leaves_no_trace(serve, rows):
    client = serve(idle_seconds=0.3, max_streams=2).client
    alone = [run(client, list(features(rows(60, seed)))) for seed in (1, 2)]
    for delay in (0.29, 0.297, 0.3, 0.303):
        feed = Feed(client, everything("first"))
        feed.send(features(rows(20)))
        time.sleep(delay)
        feed.cancel()
        wait_for(lambda: not client.list_streams())
        pushes = [
            Collector(client.push(everything(id), list(features(rows(60, seed))), snippets=True))
            for id, seed in (("first", 1), ("second", 2))
        ]
        for pushed, expected in zip(pushes, alone, strict=True):
            assert_same(pushed.join(), expected)


def test_a_frozen_sender_loses_its_slot(serve, clip):
    client = serve(idle_seconds=2, max_streams=1).client
    watched, frozen = Collector(client.watch()), Feed(client, everything("frozen"))
    frozen.send(list(video(clip))[:6])
    with refused("RESOURCE_EXHAUSTED", "limit of 1 streams"):
        run(client, video(clip))
    assert_well_formed(frozen.join())
    assert frozen.error.code == grpc.StatusCode.DEADLINE_EXCEEDED
    assert covered_seconds(run(client, video(clip))) == 12
    assert watched.events(stream="frozen") == frozen.events()


def test_a_cancelled_push_closes_its_actions_and_frees_its_id(client, rows):
    watched = Collector(client.watch())
    for _ in range(5):
        feed = Feed(client, everything())
        assert feed.error is None
        feed.send(features(rows(40)), until_snippets=40)
        feed.cancel()
        wait_for(lambda: not client.list_streams())
    run(client, features(rows(40)), id="last")
    wait_for(lambda: watched.events(COMPLETED, stream="last"))
    runs = Counter(event.run for event in watched.events(stream="stream"))
    assert len(runs) == 5
    for id in runs:
        assert_well_formed([event for event in watched.events() if event.run == id])


@pytest.fixture
def unread_channel(stack):
    """With a small fixed window, so that gRPC's own buffers fill soon."""
    options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    return lambda address: OntalServiceStub(
        stack.enter_context(grpc.insecure_channel(address, options))
    )


def test_a_reader_that_falls_behind_is_told_and_holds_no_one_up(
    serve, rows, monkeypatch, unread_channel
):
    monkeypatch.setattr(subscriptions, "MAX_UNREAD", 200)
    monkeypatch.setattr(push, "UNREAD_BEFORE_WAITING", 20)
    served = serve()
    asleep = unread_channel(served.server.address).Watch(pb.WatchRequest(snippets=True))
    asleep.initial_metadata()
    messages = run(served.client, features(rows(1500)))
    assert covered_seconds(messages) == 375
    received = []
    with pytest.raises(grpc.RpcError, match="fell 200 messages behind"):
        received.extend(getattr(each, each.WhichOneof("output")) for each in asleep)
    assert received == messages[: len(received)]


def test_a_sender_that_never_reads_loses_its_slot(serve, rows, monkeypatch, unread_channel):
    monkeypatch.setattr(push, "UNREAD_BEFORE_WAITING", 20)
    served = serve(idle_seconds=1)
    opening = pb.PushRequest(open=pb.PushOpen(config=everything(), snippets=True))
    call = unread_channel(served.server.address).Push(iter([opening, *features(rows(3000))]))
    wait_for(served.client.list_streams)
    wait_for(lambda: not served.client.list_streams())
    with pytest.raises(grpc.RpcError, match="read nothing for 1 s"):
        list(call)

"""Too much video, too little memory, and crashing decoders."""

import os
import signal
import time
from itertools import pairwise

import pytest
import torch

from ontal.ingest import analysis, decoders, overload, worker_jobs
from ontal_client import OntalError, features, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.backbones.backbone import Backbone
from ontal_models.detector import Detector
from tests.drawn_videos import write_video
from tests.service.expectations import (
    actions,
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


def test_past_capacity_only_new_live_streams_are_refused(
    serve, http_camera, slow_backbone, monkeypatch
):
    monkeypatch.setattr(overload, "SAMPLE_SECONDS", 0.2)
    monkeypatch.setattr(overload, "WINDOW_SAMPLES", 100)
    client, url = serve(max_lag_seconds=0.5).client, http_camera().url
    for id in "abc":
        client.add_stream(everything(id), url)
    slow_backbone(0.25)  # room for one

    def is_refused(**options):
        try:
            run(client, [], live=True, **options)
        except OntalError as error:
            return error.code.name == "RESOURCE_EXHAUSTED"
        return False

    wait_for(is_refused)
    with refused("RESOURCE_EXHAUSTED", "past its capacity"):
        client.add_stream(everything("d"), url)
    assert not is_refused(resume=pb.ResumePoint(run="earlier"))
    assert run(client, [], live=False) == []
    assert [stream.config.id for stream in client.list_streams()] == list("abc")
    for id in "abc":
        client.remove_stream(id)
    client.add_stream(everything("d"), url)


@pytest.mark.parametrize(
    ("shed", "engine_sheds", "expected"),
    [
        ([[0, 0, 5, 0, 0]] * 4, True, False),  # one hitch
        ([[0.05] * 5] * 4, True, False),
        ([[0.5] * 5, [0] * 5], False, False),  # one stream is too much for its decoder
        ([[0.5] * 5] * 2, False, True),
        ([[0.5] * 5], True, True),
        ([[0.5] * 5 + [0] * 10], True, False),
    ],
)
def test_overload_is_a_lasting_loss(shed, engine_sheds, expected):
    meter = overload.OverloadMeter()
    for second in range(1, len(shed[0]) + 1):
        lost = [sum(stream[:second]) for stream in shed]
        meter.sample({n: overload.Totals(max(0, second - x), x) for n, x in enumerate(lost)})
    assert meter.is_overloaded(engine_sheds) == expected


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


@pytest.mark.parametrize(("lost", "fresh_starts"), [(4, 1), (5, 2)])
def test_only_a_long_gap_clears_the_detector(client, clip, monkeypatch, lost, fresh_starts):
    embed, open_slot, starts = Backbone.embed, Detector.open, []

    def failing(self, histories, batch):
        if any(20 <= snippet.index < 20 + lost for snippet in batch):
            raise torch.OutOfMemoryError
        return embed(self, histories, batch)

    monkeypatch.setattr(Backbone, "embed", failing)
    monkeypatch.setattr(Detector, "open", lambda *given: starts.append(given) or open_slot(*given))
    messages = run(client, video(clip))
    assert (len(starts), covered_seconds(messages)) == (fresh_starts, 12)
    assert_well_formed(messages)
    # The detector's clock has crossed the gap: a snippet follows the events that it caused.
    for event, snippet in pairwise(messages):
        if event in actions(messages) and snippet in snippets(messages):
            assert event.emitted_seconds == pytest.approx(snippet.end_seconds)


def test_video_missed_before_a_resume_is_a_gap(client, clip):
    format, *packets = one_by_one(video(clip))
    resume = pb.ResumePoint(run="earlier", position_seconds=102, source_seconds=2, sequence=7)
    messages = run(client, [format, *packets[5 * 24 :]], resume=resume, live=True)
    [gap] = gaps(messages)
    assert (gap.start_seconds, gap.end_seconds, gap.run, gap.sequence) == (102, 105, "earlier", 8)
    assert covered_seconds(messages, start=102) == 112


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

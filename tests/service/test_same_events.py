"""A stream's events depend on its video alone. Tolerances are in expectations.py."""

import asyncio
import json

import av
import pytest
import torch

import ontal_client
from ontal_client import COMPLETED, STARTED, AsyncClient, Event, StreamConfig, features, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.oat.detections import StreamOptions
from tests.drawn_videos import write_video
from tests.service.expectations import (
    SCORE_TOLERANCE,
    SECONDS_TOLERANCE,
    actions,
    assert_same,
    assert_well_formed,
    covered_seconds,
    everything,
    refused,
    snippets,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.models import publish_tiny
from tests.service.scraping import scrape
from tests.service.waiting import Collector, wait_for


def push(client, inputs, id="stream", **fields):
    return list(client.push(everything(id, **fields), inputs, snippets=True))


def test_the_server_finds_what_the_training_path_finds(client, registry, recipe, clip, tmp_path):
    compute = choose_device("cpu", "fp32")
    extracted = FeatureExtractor(recipe, compute, tmp_path).extract(clip)
    detector = Detector(registry.load("tiny"), compute)
    slot = detector.open(StreamOptions(threshold=0))
    steps = [detector.step([slot], torch.tensor(row)[None])[0] for row in extracted.features]
    expected = [found for step in steps for found in step.detections]
    expected += detector.close(slot, extracted.duration_seconds)

    found = push(client, video(clip))

    assert {"started", "completed"} <= {each.kind for each in expected}
    for event, detection in zip(actions(found), expected, strict=True):
        assert (ontal_client.to_dict(event)["kind"], event.label) == (
            detection.kind,
            detection.label,
        )
        assert event.score == pytest.approx(detection.score, abs=SCORE_TOLERANCE)
        assert event.start_seconds == pytest.approx(detection.start_seconds, abs=SECONDS_TOLERANCE)
    for snippet, step in zip(snippets(found), steps, strict=True):
        assert [snippet.scores[label] for label in "ab"] == pytest.approx(
            step.scores.tolist(), abs=SCORE_TOLERANCE
        )
    assert_well_formed(found)
    assert covered_seconds(found) == 12


def test_in_process_equals_through_the_server(serve, ontal, clip):
    arguments = "detect", clip, "--model", "tiny", "--threshold", 0, "--json"
    outputs = ontal(*arguments), ontal(*arguments, "--server", serve().server.address)
    names = "label", "score", "start_seconds", "end_seconds", "emitted_seconds", "truncated"
    local, remote = (
        [
            Event(kind=f"EVENT_KIND_{row['kind'].upper()}", **{name: row[name] for name in names})
            for row in map(json.loads, output.stdout.splitlines())
        ]
        for output in outputs
    )
    assert_same(remote, local)


@pytest.mark.parametrize("early", [False, True])
def test_cutting_a_stream_short_changes_no_earlier_event(client, clip, early):
    requests = list(one_by_one(video(clip)))
    whole = push(client, requests, early=early)
    for seconds in (5, 7.5, 10):
        cut = push(client, requests[: 1 + round(seconds * 24)], early=early)

        def before(messages, seconds=seconds):
            made_at = (
                m.emitted_seconds if isinstance(m, Event) else m.end_seconds for m in messages
            )
            return [m for m, at in zip(messages, made_at, strict=True) if at < seconds - 0.01]

        assert_same(before(cut), before(whole))
        assert_well_formed(cut)


def test_the_kind_and_size_of_chunks_do_not_matter(client, tmp_path):
    path = write_video(tmp_path / "clip.ts", seconds=8, b_frames=2)
    data, expected = path.read_bytes(), push(client, video(path))
    assert_same(push(client, one_by_one(video(path))), expected)
    for size in (101, 4096, len(data)):
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        assert_same(push(client, ontal_client.container(chunks)), expected)
    with av.open(str(path)) as container:
        frames = [
            pb.Frame(
                data=frame.to_ndarray().tobytes(),
                width=frame.width,
                height=frame.height,
                pixel_format="yuv420p",
                source_seconds=frame.time,
            )
            for frame in container.decode(video=0)
        ]
    assert_same(push(client, [pb.PushRequest(frame=frame) for frame in frames]), expected)


def test_features_may_come_by_the_row_or_all_at_once(client, rows):
    whole = pb.Features(values=rows().tobytes(), width=rows().shape[1])
    assert_same(push(client, [pb.PushRequest(features=whole)]), push(client, features(rows())))


def test_batch_mates_do_not_matter(serve, registry, recipe, clip, rows):
    publish_tiny(registry, recipe, name="other", seed=1)
    served = serve(http_port=0, batch_wait_seconds=0.05)
    streams = {
        "video": (lambda: video(clip), {}),
        "early": (lambda: video(clip), {"early": True}),
        "cropped": (lambda: video(clip), {"crop": "0,0,0.5,1"}),
        "other model": (lambda: video(clip), {"model": "other"}),
        "features": (lambda: features(rows()), {}),
    }
    alone = {id: push(served.client, make(), **more) for id, (make, more) in streams.items()}
    together = {
        id: Collector(served.client.push(everything(id, **more), make(), snippets=True))
        for id, (make, more) in streams.items()
    }
    for id, collector in together.items():
        assert_same(collector.join(), alone[id])
    assert snippets(alone["cropped"])[-1].scores != snippets(alone["video"])[-1].scores
    metrics = scrape(served.server)
    assert metrics["ontal_batch_size_sum"] > 2 * metrics["ontal_batch_size_count"]


def test_snippets_of_many_streams_share_one_batch(serve, rows):
    served = serve(http_port=0, batch_wait_seconds=1)
    feeds = [Feed(served.client, everything(f"stream {number}")) for number in range(6)]
    for count in (1, 2):  # the first round only opens the streams' places in the engine
        before = scrape(served.server)["ontal_batch_size_count"]
        for feed in feeds:
            feed.send(features(rows(1)))
        wait_for(lambda count=count: all(len(feed.snippets()) == count for feed in feeds))
    assert scrape(served.server)["ontal_batch_size_count"] == before + 1


def test_events_arrive_while_the_video_is_still_playing(client, tmp_path):
    path = write_video(tmp_path / "long.mp4", seconds=30)
    finished = []

    def playing():
        yield from video(path, real_speed=True)
        finished.append(True)

    event = next(e for e in client.push(everything(), playing(), live=True) if e.kind == COMPLETED)
    assert event.end_seconds < 30
    assert not finished


def test_the_asyncio_client_gets_the_same(serve, clip):
    served = serve()

    async def requests():
        for request in video(clip):
            yield request

    async def run():
        async with AsyncClient(served.server.address) as client:
            subscription, watched = await client.watch(["stream"], snippets=True), []
            blocking = [m async for m in client.push(everything(), video(clip), snippets=True)]
            async for message in subscription:
                watched.append(message)
                if len(watched) == len(blocking):
                    subscription.cancel()
            awaited = [m async for m in client.push(everything(), requests(), snippets=True)]
            assert await client.list_streams() == []
            with refused("NOT_FOUND"):
                await client.get_stream("stream")
            return blocking, watched, awaited

    expected = push(served.client, video(clip))
    for found in asyncio.run(run()):
        assert_same(found, expected)


def test_events_carry_their_identity_and_clocks(client, tmp_path):
    path = write_video(tmp_path / "clip.mp4", seconds=8)
    requests = list(video(path))
    base = requests[0].format.time_base
    for packet in (packet for request in requests for packet in request.packets.packets):
        packet.pts += 100 * base.denominator // base.numerator
    first, second = client.push(everything("door"), requests), push(client, requests, "door")
    events = list(first)
    assert first.opened.model.reference == "tiny@1"
    assert {(e.stream, e.run, e.model) for e in events} == {("door", first.opened.run, "tiny@1")}
    assert actions(second)[0].run != first.opened.run
    assert events[0].sequence == 1
    assert not next(e for e in events if e.kind == STARTED).HasField("end_seconds")
    for event in (event for event in events if event.kind == COMPLETED):
        assert event.source_start_seconds == pytest.approx(100 + event.start_seconds)
        assert event.source_end_seconds == pytest.approx(100 + event.end_seconds)
        wall = event.end_time.ToMicroseconds() - event.start_time.ToMicroseconds()
        assert wall / 1e6 == pytest.approx(event.end_seconds - event.start_seconds, abs=1e-4)


def test_each_stream_has_its_own_classes_and_thresholds(client, rows):
    def completed(**fields):
        events = client.push(StreamConfig(id="stream", **fields), features(rows(400)))
        return [event for event in events if event.kind == COMPLETED]

    plenty = completed(threshold=0)
    middle = sorted(event.score for event in plenty)[len(plenty) // 2]
    assert {event.label for event in plenty} == {"a", "b"}
    assert {event.label for event in completed(threshold=0, classes=["b"])} == {"b"}
    assert {event.label for event in completed(threshold=0, class_thresholds={"b": 1})} == {"a"}
    assert min(event.score for event in completed(threshold=middle)) >= middle

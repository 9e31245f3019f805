"""Clips from each kind of source, through a real server."""

import io
import threading
import time

import av
import numpy as np
import pytest
from PIL import Image

from ontal_client import COMPLETED, GAP, OntalError, StreamConfig, container, features, video
from tests.clips.fetching import clips_of, completed, contents
from tests.clips.talkies import (
    FPS,
    add_tracks,
    check_pictures,
    check_sound,
    heard,
    number_of,
    send,
    shown,
    write_talkie,
)
from tests.service.feeds import Feed, one_by_one
from tests.service.live_sources import free_ports
from tests.service.scraping import scrape
from tests.service.waiting import Collector, wait_for

ROLLS = {"clips": True, "clip_pre_roll_seconds": 1.5, "clip_post_roll_seconds": 1.0}


def check_whole(client, event, clip, seconds=12):
    assert (clip.stream, clip.label, clip.score) == (event.stream, event.label, event.score)
    assert clip.start_seconds == pytest.approx(max(0, event.start_seconds - 1.5), abs=1 / FPS)
    assert -0.003 < clip.end_seconds - min(seconds, event.end_seconds + 1) < 4 / FPS
    assert not clip.outlasted_ring
    assert clip.ended_early == (event.end_seconds + 1 > seconds + 0.1)
    data = contents(client, clip)
    assert len(data) == clip.size_bytes
    check_pictures(data, clip.start_seconds, clip.end_seconds)
    return data


@pytest.mark.parametrize("kind", ["packets", "container"])
def test_a_file_pushed_at_full_speed_gets_whole_clips_from_a_short_ring(
    serve, recording, tmp_path, kind
):
    served = serve(**ROLLS, clip_ring_seconds=6, http_port=0)
    if kind == "container":
        recording = container([write_talkie(tmp_path / "talkie.ts").read_bytes()])
    events = completed(served.client, recording)
    for event, clip in zip(events, clips_of(served.client, events), strict=True):
        data = check_whole(served.client, event, clip)
        check_sound(data, clip.start_seconds, clip.end_seconds)
    event = events[len(events) // 2]
    thumbnail = Image.open(io.BytesIO(contents(served.client, event, "thumbnail")))
    middle = (event.start_seconds + event.end_seconds) / 2
    assert abs(number_of(np.asarray(thumbnail)) - middle * FPS) <= 1.01
    metrics = scrape(served.server)
    assert metrics["ontal_clips_total", "whole"] + metrics["ontal_clips_total", "partial"] == len(
        events
    )


def test_clips_change_no_event(serve, short_recording):
    def spans(events):
        return [(e.label, e.start_seconds, e.end_seconds, round(e.score, 4)) for e in events]

    plain = serve(store=None).client
    without = completed(plain, short_recording)
    assert spans(completed(serve(**ROLLS).client, short_recording)) == spans(without)
    assert not any(event.has_clip for event in without)
    with pytest.raises(OntalError, match="start it with --clips"):
        plain.clips.get(without[0].id)


def test_features_have_no_clips(serve, rows):
    events = completed(serve(**ROLLS).client, features(rows()))
    assert not any(event.has_clip for event in events)


def test_a_clip_is_cut_as_soon_as_its_post_roll_has_arrived(serve, recording):
    client = serve(**ROLLS | {"clip_post_roll_seconds": 4}).client
    requests, feed = (
        list(one_by_one(video(recording))),
        Feed(client, StreamConfig(id="a"), live=True),
    )
    sent = 4 * FPS
    feed.send(requests[:sent])
    event = wait_for(lambda: feed.events(COMPLETED))[0]
    with pytest.raises(OntalError, match="is not cut yet"):
        client.clips.get(event.id, wait_seconds=0.2)
    feed.send(requests[sent : round((event.end_seconds + 4.5) * FPS)])
    clip = client.clips.get(event.id, wait_seconds=60)  # while the push is open and silent
    assert not clip.ended_early and clip.end_seconds >= event.end_seconds + 3.99
    feed.end()


def test_video_that_overload_skipped_is_in_the_clip(serve, recording, slow_backbone):
    client = serve(**ROLLS | {"clip_post_roll_seconds": 20}, max_lag_seconds=0.5).client
    requests, feed = (
        list(one_by_one(video(recording))),
        Feed(client, StreamConfig(id="a"), live=True),
    )
    for second in range(4):
        feed.send(requests[second * FPS : (second + 1) * FPS])
        wait_for(lambda s=second: client.get_stream("a").position_seconds > s + 0.4)
    slow_backbone(0.1)
    feed.send(requests[4 * FPS :])
    feed.end()
    assert feed.events(GAP)
    [clip] = clips_of(client, feed.events(COMPLETED)[:1])
    check_pictures(contents(client, clip), clip.start_seconds, 12)


@pytest.mark.parametrize("limit", [{"clip_ring_seconds": 3}, {"clip_ring_megabytes": 0.1}])
def test_a_clip_that_outlasted_the_ring_says_so(serve, recording, limit):
    client = serve(**ROLLS | {"clip_pre_roll_seconds": 30} | limit).client
    requests, feed = (
        list(one_by_one(video(recording))),
        Feed(client, StreamConfig(id="a"), live=True),
    )
    feed.send(requests[: 8 * FPS], until_snippets=28)
    feed.send(requests[8 * FPS :])
    feed.end()
    [clip] = clips_of(client, feed.events(COMPLETED)[-1:])
    assert clip.outlasted_ring and clip.start_seconds > 1
    check_pictures(contents(client, clip), clip.start_seconds, clip.end_seconds)


def test_a_stopping_server_cuts_what_it_has(serve, recording):
    served = serve(**ROLLS | {"clip_post_roll_seconds": 60})
    feed = Feed(served.client, StreamConfig(id="a"), live=True)
    feed.send(video(recording), until_snippets=40)
    served.stop()
    feed.end()
    clips = clips_of(serve(**ROLLS).client, feed.events(COMPLETED))
    assert clips and all(clip.ended_early for clip in clips)


def test_a_resumed_push_goes_on_cutting_at_the_right_times(serve, recording):
    [port] = free_ports(1)
    first = serve(**ROLLS, port=port, reconnect_seconds=60)
    requests, stopped = list(one_by_one(video(recording))), threading.Event()

    def inputs():
        yield from requests[: 7 * FPS]
        stopped.wait()
        yield from requests[7 * FPS :]

    push = Collector(first.client.push(StreamConfig(id="a"), inputs(), snippets=True))
    wait_for(lambda: len(push.snippets()) >= 24)
    first.stop()
    client, earlier = serve(**ROLLS, port=port).client, len(push.events(COMPLETED))
    stopped.set()
    push.join()
    events = push.events(COMPLETED)[earlier:]
    assert len(events) > 2
    for event, clip in zip(events, clips_of(client, events), strict=True):
        check_whole(client, event, clip)


def test_hevc_is_transcoded_once_when_a_browser_asks(serve, tmp_path, home):
    client = serve(**ROLLS).client
    events = completed(client, write_talkie(tmp_path / "hevc.mp4", 4, codec="libx265"))
    [clip] = clips_of(client, events[1:2])
    assert (clip.codec, clip.plays_in_browsers) == ("hevc", False)
    assert not list(home.rglob("*.browser.mp4"))
    data = contents(client, clip, "browser")
    with av.open(io.BytesIO(data)) as file:
        assert [track.codec.name for track in file.streams] == ["h264", "aac"]
    check_pictures(data, clip.start_seconds, clip.end_seconds)
    [stored] = home.rglob("*.browser.mp4")
    written_at = stored.stat().st_mtime_ns
    assert contents(client, clip, "browser") == data and stored.stat().st_mtime_ns == written_at


def test_an_rtsp_camera_with_g711_gets_clips_with_sound(mediamtx, serve, stack):
    stopped = threading.Event()

    def publish():
        url, options = f"rtsp://127.0.0.1:{mediamtx.rtsp}/talkie", {"rtsp_transport": "tcp"}
        with av.open(url, "w", "rtsp", options=options) as output:
            tracks = add_tracks(output, audio="pcm_mulaw", rate=8000, b_frames=0, gop=12)
            started, index = time.monotonic(), 0
            while not stopped.wait(started + index / FPS - time.monotonic()):
                send(output, *tracks, index)
                index += 1

    (publisher := threading.Thread(target=publish)).start()
    stack.callback(lambda: (stopped.set(), publisher.join()))
    client = serve(**ROLLS).client
    watched = Collector(client.watch())
    client.add_stream(StreamConfig(id="door"), mediamtx.url("rtsp", "talkie"))
    [event, *_] = wait_for(lambda: [e for e in watched.events(COMPLETED) if e.start_seconds > 2])
    [clip] = clips_of(client, [event])
    data = contents(client, clip)
    start, seconds = shown(data)[0][1] / FPS, clip.end_seconds - clip.start_seconds
    assert seconds == pytest.approx(event.end_seconds - event.start_seconds + 2.5, abs=0.1)
    assert clip.has_audio and np.abs(heard(data)).max() > 0.1
    assert len(shown(data)) == pytest.approx(seconds * FPS, abs=1)
    check_sound(data, start, start + seconds, tolerance=0.25)

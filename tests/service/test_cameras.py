"""Pulled streams, against a real mediamtx and an HTTP camera that misbehaves."""

import operator
import os
import shutil
import stat
import time
from contextlib import closing
from functools import partial
from itertools import pairwise

import pytest

from ontal.ingest import supervisor
from ontal_client import GAP, OFFLINE, ONLINE, StreamConfig, video
from ontal_client.v1 import ontal_pb2 as pb
from tests.drawn_videos import write_video
from tests.service.expectations import (
    assert_well_formed,
    covered_seconds,
    everything,
    gaps,
    refused,
)
from tests.service.live_sources import PASSWORD, Publisher, free_ports
from tests.service.models import publish_tiny
from tests.service.processes import Usage, workers
from tests.service.scraping import metrics_text, scrape
from tests.service.waiting import Collector, wait_for


@pytest.fixture
def publish(mediamtx, stack):
    return lambda path: stack.enter_context(closing(Publisher(mediamtx, path)))


def watch(client):
    return Collector(client.watch(snippets=True))


def wait_for_snippets(watched, count, stream=None):
    count += len(watched.snippets(stream))
    wait_for(lambda: len(watched.snippets(stream)) >= count)


def test_rtsp_rtmp_hls_and_http(serve, mediamtx, publish, http_camera, registry, recipe):
    publish_tiny(registry, recipe, name="other")
    client = serve().client
    watched = watch(client)
    publish("all")
    urls = {protocol: mediamtx.url(protocol, "all") for protocol in ("rtsp", "rtmp", "hls")}
    for id, url in urls.items():
        client.add_stream(everything(id), url)
    client.add_stream(everything("http", model="other", classes=["b"]), http_camera().url)
    wait_for(lambda: all(len(watched.snippets(id)) >= 12 for id in [*urls, "http"]))
    listed = {stream.config.id: stream for stream in client.list_streams()}
    assert list(listed) == ["hls", "http", "rtmp", "rtsp"]
    for id, stream in listed.items():
        assert (stream.state, stream.decoder) == (pb.STREAM_STATE_ONLINE, "software")
        assert stream.model == ("other@1" if id == "http" else "tiny@1")
        assert stream.HasField("lag")
        assert covered_seconds(watched.snippets(id)) >= 3
    assert not watched.events(GAP)
    assert {event.label for event in watched.events(stream="http")} <= {"", "b"}


def test_a_camera_that_never_sends_times_out_and_is_retried(serve, http_camera):
    client, camera = serve(camera_timeout_seconds=0.15).client, http_camera(mute=True)
    watched = watch(client)
    client.add_stream(everything(), camera.url)
    wait_for(lambda: len(camera.connected_at) >= 5)
    [offline] = watched.events()
    assert offline.kind == OFFLINE
    assert "sent no video for 0.3 s" in offline.reason
    assert client.get_stream("stream").last_error == offline.reason
    waits = [later - earlier for earlier, later in pairwise(camera.connected_at)]
    assert sum(waits[:4]) > 0.125 + 0.25 + 0.5 + 1  # the least that the back-off allows
    wait_for(lambda: len(camera.open_connections) <= 1)


def test_a_publisher_that_stalls_gives_offline_a_gap_and_online(serve, mediamtx, publish):
    client, stalling = serve(camera_timeout_seconds=1).client, publish("stalling")
    publish("steady")
    watched = watch(client)
    for id in ("stalling", "steady"):
        client.add_stream(everything(id), mediamtx.url("rtsp", id))
        wait_for_snippets(watched, 6, id)
    earlier = len(watched.events(OFFLINE))
    stalling.sending.clear()
    wait_for(lambda: len(watched.events(OFFLINE)) > earlier)
    wait_for_snippets(watched, 6, "steady")  # the stall holds no one else up
    assert client.get_stream("stalling").state == pb.STREAM_STATE_OFFLINE
    stalling.sending.set()
    wait_for_snippets(watched, 4, "stalling")
    client.remove_stream("stalling")
    wait_for_snippets(watched, 2, "steady")

    messages = [message for message in watched.messages if message.stream == "stalling"]
    assert_well_formed(messages)
    covered_seconds(messages)
    offline, online, gap = watched.events(OFFLINE, ONLINE, GAP, stream="stalling")[-3:]
    assert (offline.kind, online.kind, gap.kind) == (OFFLINE, ONLINE, GAP)
    assert gap.reason == "the camera was offline"
    assert gap.end_seconds - gap.start_seconds > 2
    assert not watched.events(GAP, stream="steady")


def test_a_stream_removed_while_it_waits_is_gone_at_once(serve, http_camera):
    served, silent = serve(http_port=0, camera_timeout_seconds=600), http_camera(mute=True)
    served.client.add_stream(everything("blocked"), silent.url)
    served.client.add_stream(everything("refused"), f"rtsp://127.0.0.1:{free_ports(1)[0]}/none")
    wait_for(lambda: silent.open_connections and served.client.get_stream("refused").reconnects)
    assert ("ontal_stream_reconnects_total", "refused") in scrape(served.server)
    for id in ("blocked", "refused"):
        served.client.remove_stream(id)
        assert f'"{id}"' not in metrics_text(served.server)
    assert served.client.list_streams() == []
    wait_for(lambda: not silent.open_connections and not workers(), seconds=10)
    with refused("NOT_FOUND"):
        served.client.remove_stream("blocked")


def test_adding_and_removing_500_streams_leaks_nothing(client, http_camera, clip):
    silent, working = http_camera(mute=True), http_camera()
    client.add_stream(everything("load"), working.url)
    requests = list(video(clip))[:2]

    def churn(count):
        for number in range(count):
            id = f"stream {number}"
            if number % 10 == 0:
                assert list(client.push(everything(id), requests, snippets=True))
            client.add_stream(everything(id), silent.url if number % 2 else working.url)
            time.sleep(number % 5 * 0.004)  # so that removal meets each step of connecting
            client.remove_stream(id)
        wait_for(lambda: len(workers()) == 2 and not silent.open_connections)
        wait_for(lambda: len(working.open_connections) == 1)
        return Usage.of(os.getpid())

    before, after = churn(50), churn(500)
    assert after.descriptors <= before.descriptors + 2
    assert after.threads <= before.threads + 4  # asyncio and gRPC grow their pools on demand
    assert after.megabytes < before.megabytes + 20
    assert client.get_stream("load").gap_seconds == 0


def test_video_that_arrives_in_bursts_is_not_dropped(serve, http_camera):
    client = serve(max_lag_seconds=2).client
    watched = watch(client)
    client.add_stream(everything(), http_camera(burst_frames=32).url)
    wait_for_snippets(watched, 20)
    assert not watched.events(GAP, OFFLINE)


def test_slow_inference_behind_rtsp_sheds_and_stays_connected(
    serve, mediamtx, publish, slow_backbone
):
    client = serve(max_lag_seconds=2).client
    watched = watch(client)
    publish("slow")
    slow_backbone(0.5)  # twice real time
    client.add_stream(everything(), mediamtx.url("rtsp", "slow"))
    wait_for_snippets(watched, 1)
    reconnects = client.get_stream("stream").reconnects
    wait_for(lambda: len(watched.events(GAP)) >= 3)
    assert {gap.reason for gap in watched.events(GAP)} == {"overload"}
    assert client.get_stream("stream").reconnects == reconnects
    assert covered_seconds(list(watched.messages)) > 4
    waits = [s.decode.ToMilliseconds() + s.queue.ToMilliseconds() for s in watched.snippets()]
    assert max(waits) < 2000


def test_a_url_that_names_a_recording_is_played_not_shed(serve, http_camera, tmp_path):
    body = write_video(tmp_path / "clip.mkv", seconds=3).read_bytes()
    client = serve().client
    watched = watch(client)
    client.add_stream(everything(), http_camera(body=body).url)
    [offline] = wait_for(lambda: watched.events(OFFLINE))
    assert "ended the stream" in offline.reason
    assert len(watched.snippets()) >= 8


def test_a_playlist_cannot_name_a_local_file(client, http_camera, tmp_path):
    local = write_video(tmp_path / "private.ts")
    body = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nfile:{local}\n#EXT-X-ENDLIST\n"
    client.add_stream(everything(), http_camera(body=body.encode()).url + ".m3u8")
    wait_for(lambda: client.get_stream("stream").reconnects)
    assert client.get_stream("stream").analysed_seconds == 0


@pytest.mark.parametrize("way", ["http", "playlist", "rtsp"])
def test_a_camera_cannot_lead_to_a_forbidden_address(client, http_camera, monkeypatch, way):
    """The rule is pointed at a second loopback address, where a stand-in listens."""
    monkeypatch.setattr(supervisor, "is_link_local", partial(operator.eq, "127.0.0.2"))
    target = http_camera(host="127.0.0.2", mute=True)
    address = target.url.partition("@")[2]
    if way == "playlist":
        body = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nhttp://{address}.ts\n"
        url = http_camera(body=body.encode()).url + ".m3u8"
    else:
        answer = f"{way.upper()}/1.0 302 Found\r\nCSeq: 1\r\nLocation: {way}://{address}\r\n\r\n"
        url = http_camera(answer=answer).url.replace("http", way)
    client.add_stream(everything(), url)
    reason = wait_for(lambda: client.get_stream("stream").last_error)
    assert reason.startswith("The camera leads to 127.0.0.2. ")
    assert not target.connected_at


def test_a_camera_keeps_a_default_model_that_is_a_folder(serve, http_camera, home, tmp_path):
    folder = shutil.copytree(next((home / "models").rglob("manifest.json")).parent, tmp_path / "m")
    first, other = serve(model=str(folder)), serve(lease_seconds=0.5).client
    first.client.add_stream(everything(), http_camera().url)
    first.stop()
    time.sleep(1)  # several rounds, after which any other camera would have been taken
    waiting = other.get_stream("stream")
    assert not waiting.worker and f"--model {folder}" in waiting.last_error
    assert serve(model=str(folder)).client.get_stream("stream").worker


def test_cameras_and_their_time_survive_a_restart(serve, http_camera, home):
    camera = http_camera()
    first = serve(camera=[f"listed={camera.url}", f"dropped={camera.url}"])
    before = watch(first.client)
    first.client.add_stream(everything("added", crop="0,0,1,0.5"), camera.url)
    first.client.add_stream(everything("removed"), camera.url)
    first.client.remove_stream("removed")
    wait_for_snippets(before, 6, "added")
    first.stop()
    before.join()
    assert stat.S_IMODE((home / "events.db").stat().st_mode) == 0o600

    camera.sending.clear()
    second = serve(camera=[{"id": "listed", "url": camera.url, "threshold": 0.9}])
    after = watch(second.client)
    camera.sending.set()
    wait_for_snippets(after, 2, "added")
    added, listed = second.client.list_streams()
    # It keeps the default model of the server that it was added to.
    assert added.config == everything("added", crop="0,0,1,0.5", model="tiny")
    assert listed.config.threshold == 0.9
    second.stop()
    messages = [m for m in before.messages + after.join() if m.stream == "added"]
    assert_well_formed(messages)
    covered_seconds(messages)
    assert "no server was pulling the camera" in [gap.reason for gap in gaps(messages)]
    assert {event.run for event in gaps(messages)} == {added.run}


def test_a_listed_camera_is_removed_in_the_settings_alone(serve, http_camera):
    client = serve(camera=[f"listed={http_camera(mute=True).url}"]).client
    with refused("FAILED_PRECONDITION", "listed in the settings"):
        client.remove_stream("listed")
    assert client.get_stream("listed").worker


def test_a_bad_camera_is_refused_when_it_is_added(client, http_camera, clip):
    url = http_camera(mute=True).url
    with refused("NOT_FOUND"):
        client.add_stream(StreamConfig(id="door", model="nonsense"), url)
    for other in (f"file://{clip}", str(clip), f"concat:{clip}"):
        with refused("INVALID_ARGUMENT", "must start with"):
            client.add_stream(everything(), other)
    client.add_stream(everything(), url)
    with refused("ALREADY_EXISTS"):
        client.add_stream(everything(), url)
    with refused("ALREADY_EXISTS"):
        list(client.push(everything(), video(clip)))


def test_passwords_appear_nowhere(serve, mediamtx, publish, ontal, caplog, capfd):
    caplog.set_level("DEBUG", "ontal")
    served = serve(http_port=0)
    watched, wrong, address = watch(served.client), f"{PASSWORD}wrong", served.server.address
    publish("private")
    urls = [mediamtx.url(protocol, "private", wrong) for protocol in ("rtsp", "rtmp", "hls")]
    urls += [f"rtsp://admin:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}/"]
    shown = [ontal("detect", url, "--server", address).output for url in urls]
    urls += [mediamtx.url("rtsp", "private")]
    for number, url in enumerate([*urls, f"rtsp://admin:{PASSWORD}/#@127.0.0.1/"]):
        shown.append(ontal("streams", "add", number, url, "--server", address).output)
    wait_for(lambda: watched.snippets() and len(watched.events(OFFLINE)) >= 4)
    shown += [ontal("streams", "list", "--server", address, *f).output for f in ([], ["--json"])]
    shown += [str(watched.messages), metrics_text(served.server), caplog.text, *capfd.readouterr()]
    assert "401" in served.client.get_stream("0").last_error
    assert "offline" in caplog.text
    assert PASSWORD not in "".join(shown)

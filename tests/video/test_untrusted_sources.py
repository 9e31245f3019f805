"""Bytes, playlists and servers that misbehave. Every server here is the test's own."""

import socket
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.errors import InputError
from ontal_models.video.demuxing import SourceLost, open_file, open_url
from ontal_models.video.packets import Packet
from ontal_models.video.urls import redact
from tests.drawn_videos import write_video
from tests.video.streaming import covered_seconds, difference, read_packets, run, run_file
from tests.video.test_formats import run_pushed


def playlist(segment):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{segment}\n#EXT-X-ENDLIST\n"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        if self.path == "/mjpeg":
            return self.send_jpegs()
        if not self.path.startswith("/stalls/"):
            return super().do_GET()
        self.path = self.path.removeprefix("/stalls")
        self.send_response(200)
        self.end_headers()
        with open(self.translate_path(self.path), "rb") as file:  # noqa: PTH123
            self.wfile.write(file.read())
        return self.server.finished.wait()

    def send_jpegs(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for packet in read_packets(self.translate_path("/a.avi"))[1]:
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(packet.data)}"
            self.wfile.write(head.encode() + b"\r\n\r\n" + packet.data + b"\r\n")
            time.sleep(0.2)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    """Serves the test's folder. Under /stalls/ it sends a file and then holds the socket open."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    server.requested, server.finished = [], threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def silent_socket():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def run_url(url, timeout_seconds=5):
    with open_url(url, timeout_seconds) as video:
        return run(video.config, video.packets())


def test_http_and_hls_give_what_the_file_does(tmp_path, web):
    expected = run_file(write_video(tmp_path / "a.ts"))
    (tmp_path / "a.m3u8").write_text(playlist("a.ts"))
    assert difference(run_url(f"{web.url}/a.ts"), expected) == 0
    assert difference(run_url(f"{web.url}/a.m3u8"), expected) == 0


def test_a_multipart_jpeg_camera_is_timed_by_arrival(tmp_path, web):
    write_video(tmp_path / "a.avi", 2, fps=5, codec="mjpeg")
    with open_url(f"{web.url}/mjpeg") as video:
        results = run(video.config, islice(video.packets(), 10))
    assert covered_seconds(results) >= 1  # not the 0.4 s of 25 frames a second


def test_scripts_and_playlists_open_nothing_when_pushed_or_on_disk(tmp_path, web, monkeypatch):
    monkeypatch.chdir(tmp_path)
    private = write_video(tmp_path / "private.ts")
    scripts = {
        "a.ffconcat": "ffconcat version 1.0\nfile private.ts\n",
        "a.m3u8": playlist(private),
        "b.m3u8": playlist(f"{web.url}/private.ts"),
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        with pytest.raises(InputError, match="not a video"):
            run_pushed(script.encode())
        with pytest.raises(InputError, match="not a video"):
            open_file(tmp_path / name)
    assert not web.requested


@pytest.mark.parametrize(
    "segment",
    ["file://{path}", "file:{path}", "crypto+file://{path}", "concat:{path}", "tcp://{host}/a.ts"],
)
def test_a_served_playlist_cannot_leave_http(tmp_path, web, silent_socket, segment):
    host = f"127.0.0.1:{silent_socket.getsockname()[1]}"
    private = write_video(tmp_path / "private.ts", 0.5)
    (tmp_path / "a.m3u8").write_text(playlist(segment.format(path=private, host=host)))
    with pytest.raises(SourceLost):
        run_url(f"{web.url}/a.m3u8")
    with pytest.raises(BlockingIOError):
        silent_socket.accept()


def test_only_the_listed_schemes_open(clip):
    for url in [f"file://{clip}", f"concat://{clip}", f"cache:file://{clip}", str(clip)]:
        with pytest.raises(InputError, match="must start with one of rtsp://"):
            open_url(url)


@pytest.mark.parametrize("scheme", ["rtsp", "rtmp", "http", "https"])
def test_a_silent_camera_times_out_and_its_password_stays_hidden(silent_socket, scheme):
    url = f"{scheme}://admin:hunter2@127.0.0.1:{silent_socket.getsockname()[1]}/a/b?key=hunter2"
    with pytest.raises(SourceLost, match=r"sent no video for 0\.2 s") as caught:
        open_url(url, 0.2)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", ["a.ts", "a.flv", "a.mkv"])
def test_a_stall_is_not_taken_for_the_end(tmp_path, web, name):
    write_video(tmp_path / name, 6)
    received = []
    with pytest.raises(SourceLost, match="sent no video"):  # noqa: SIM117
        with open_url(f"{web.url}/stalls/{name}", 0.3) as video:
            received.extend(video.packets())
    assert len(received) > 100


def test_a_missing_page_says_so(web):
    with pytest.raises(SourceLost, match=r"http://\*\*\*@127.0.0.1:\d+/a.ts .*404"):
        open_url(web.url.replace("//", "//admin:hunter2@") + "/a.ts")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://camera:554/main", "rtsp://camera:554/main"),
        ("rtsp://admin:p@ss/w#rd@camera/main", "rtsp://***@camera/main"),
        ("http://camera/video.cgi?user=a&pwd=b", "http://camera/video.cgi?***"),
        ("rtsp://camera/user=admin&password=b&channel=1.sdp", "rtsp://camera/user=***"),
    ],
)
def test_redaction_keeps_the_address(url, shown):
    assert redact(url) == shown


@given(
    st.text("@:/?#=&%a\n", max_size=6),
    st.text("@:/?#=&%a\n", max_size=6),
    st.sampled_from(["rtsp://u:{}@cam/a", "http://cam/a?pwd={}", "rtsp://cam/u=a&password={}"]),
)
def test_no_password_survives_redaction(before, after, template):
    assert "SECRET" not in redact(template.format(f"{before}SECRET{after}"))


@pytest.fixture(scope="module", params=["a.mp4", "a.mkv", "a.ts", "a.flv", "a.avi"])
def container_bytes(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / request.param
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else None
    return write_video(path, 0.75, b_frames=1, container_options=options).read_bytes()


@given(edits=st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=4)), max_size=8))
def test_damaged_containers_are_analysed_or_refused(container_bytes, edits):
    data = bytearray(container_bytes)
    for place, replacement in edits:
        at = int(place**3 * len(data))  # mostly in the headers
        data[at : at + len(replacement)] = replacement
    with suppress(InputError):
        covered_seconds(run_pushed(bytes(data)))


times = st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 10**5)
small = st.integers(-(2**31), 2**31 - 1)
settings_changes = st.fixed_dictionaries(
    {},
    optional={
        "codec": st.sampled_from(["hevc", "vp9", "av1", "mjpeg", "rawvideo", "h264_cuvid"]),
        "time_base": st.fractions(0, 100) | st.just(Fraction(1, 2**63)),
        "extradata": st.binary(max_size=40),
        "width": small,
        "rotation_degrees": small,
        "pixel_format": st.sampled_from(["cuda", "pal8", "bayer_bggr8", "nothing"]),
        "color_space": small,
        "color_range": small,
        "codec_tag": st.binary(max_size=5),
        "bits_per_coded_sample": small,
    },
)
odd_packets = st.builds(Packet, st.binary(), times, times, small, st.booleans(), st.booleans())


@given(settings_changes, st.lists(times, max_size=20), st.lists(odd_packets, max_size=3))
def test_any_settings_and_packets_are_analysed_or_refused(clip, changes, timestamps, extra):
    config, packets = read_packets(clip)
    retimed = [replace(p, pts=pts) for p, pts in zip(packets, timestamps, strict=False)]
    with suppress(InputError):
        covered_seconds(run(replace(config, **changes), retimed + extra + packets[:13], live=True))

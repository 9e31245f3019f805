"""Cameras on loopback: a real mediamtx with a publisher, and an HTTP camera that misbehaves."""

import json
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from fractions import Fraction

import av

from tests.drawn_videos import draw_frame
from tests.service.waiting import wait_for

PASSWORD = "hunter2secret"
FPS = 16
KEYFRAME_INTERVAL = 8


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class MediaMtx:
    """Anyone may publish. Reading needs the password."""

    def __init__(self, program, folder):
        self.rtsp, self.rtmp, self.hls = free_ports(3)
        off = ("api", "metrics", "pprof", "playback", "webrtc", "srt")
        settings = dict.fromkeys(off, False) | {
            "logLevel": "error",
            "readTimeout": "120s",
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.rtsp}",
            "rtmpAddress": f"127.0.0.1:{self.rtmp}",
            "hlsAddress": f"127.0.0.1:{self.hls}",
            "hlsVariant": "mpegts",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self.process = subprocess.Popen([program, "mediamtx.yml"], cwd=folder)
        wait_for(lambda: all(map(accepts, (self.rtsp, self.rtmp, self.hls))))

    def url(self, protocol, path, password=PASSWORD):
        return {
            "rtsp": f"rtsp://viewer:{password}@127.0.0.1:{self.rtsp}/{path}",
            "rtmp": f"rtmp://127.0.0.1:{self.rtmp}/{path}?user=viewer&pass={password}",
            "hls": f"http://viewer:{password}@127.0.0.1:{self.hls}/{path}/index.m3u8",
        }[protocol]

    def close(self):
        self.process.terminate()
        self.process.wait()


def add_live_track(container):
    track = container.add_stream("libx264", rate=FPS, width=96, height=64, pix_fmt="yuv420p")
    track.codec_context.gop_size, track.codec_context.thread_count = KEYFRAME_INTERVAL, 1
    track.options = {"preset": "ultrafast", "tune": "zerolatency", "x264-params": "scenecut=0"}
    return track


def send_frame(container, track, index):
    frame = av.VideoFrame.from_ndarray(draw_frame(index / FPS), format="rgb24")
    frame = frame.reformat(format="yuv420p", threads=1)
    frame.pts, frame.time_base = index, Fraction(1, FPS)
    container.mux(track.encode(frame))


class Sender:
    """Sends the drawn scene at real speed while `sending` is set, and stays connected if not."""

    def __init__(self, burst_frames=1):
        self.sending, self.closed = threading.Event(), threading.Event()
        self.sending.set()
        self._burst_frames = burst_frames

    def play(self, container):
        track, started, index = add_live_track(container), time.monotonic(), 0
        while not self.closed.is_set():
            index += self._burst_frames
            self.closed.wait(started + index / FPS - time.monotonic())
            for each in range(index - self._burst_frames, index) if self.sending.is_set() else ():
                send_frame(container, track, each)


class Publisher(Sender):
    def __init__(self, server, path):
        super().__init__()
        self._url = f"rtsp://127.0.0.1:{server.rtsp}/{path}"
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()

    def _publish(self):
        with av.open(self._url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            self.play(container)

    def close(self):
        self.closed.set()
        self._thread.join()


class HttpCamera(Sender):
    """MPEG-TS over HTTP, a fixed `body`, or any whole `answer`. While `mute`, it never answers."""

    def __init__(self, burst_frames=1, mute=False, body=None, answer=None, host="127.0.0.1"):
        super().__init__(burst_frames)
        self.mute, self._body, self._answer = mute, body, answer
        self.connected_at, self.open_connections = [], set()
        self._server = socketserver.ThreadingTCPServer((host, 0), self._handle)
        self._server.daemon_threads = True
        self.url = f"http://admin:{PASSWORD}@{host}:{self._server.server_address[1]}/live"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def _handle(self, connection, *_):
        self.connected_at.append(time.monotonic())
        self.open_connections.add(connection)
        with suppress(OSError, av.FFmpegError):
            while connection.recv(65536) and self.mute:
                pass
            if self._answer:
                connection.sendall(self._answer.encode())
            elif self._body is not None:
                head = f"HTTP/1.0 200 OK\r\nContent-Length: {len(self._body)}\r\n\r\n"
                connection.sendall(head.encode() + self._body)
            elif not self.mute:
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                options = {"flush_packets": "1", "omit_video_pes_length": "0"}
                with av.open(_Output(connection), "w", "mpegts", options=options) as container:
                    self.play(container)
        self.open_connections.remove(connection)

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class _Output:
    def __init__(self, connection):
        self.write = lambda data: connection.sendall(data) or len(data)

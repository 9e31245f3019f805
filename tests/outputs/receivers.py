"""Receivers on loopback: an HTTP endpoint, and a real mosquitto with a subscriber."""

import getpass
import json
import os
import shutil
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import CallbackAPIVersion, Client

from ontal_client import StreamConfig, features
from tests.conftest import missing
from tests.service.live_sources import accepts, free_ports
from tests.service.waiting import wait_for

PASSWORD = "hunter2secret"


def push(client, rows, stream="door"):
    events = list(client.push(StreamConfig(id=stream), features(rows)))
    assert len(events) > 5
    return events


def ids(events):
    return [f"{event.run}-{event.sequence}" for event in events]


def write_certificate(folder):
    """cert.pem and key.pem, self-signed for 127.0.0.1."""
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=a "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(
        [_program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True
    )


@dataclass
class Post:
    headers: dict
    body: bytes
    status: int


class Endpoint:
    """Answers with each of `statuses`, and then with `status`. While that is None, it hangs."""

    def __init__(self, status=204, statuses=(), headers=(), tls=None):
        self.status, self.posts, self.closed = status, [], threading.Event()
        statuses, endpoint = iter(statuses), self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = next(statuses, endpoint.status)
                endpoint.posts.append(Post(dict(self.headers), body, status))
                if status is None:
                    endpoint.closed.wait()
                    return
                with suppress(OSError):
                    self.send_response(status)
                    for header in headers:
                        self.send_header(*header)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        port, scheme = self._server.server_port, "https" if tls else "http"
        self.url = f"{scheme}://me:{PASSWORD}@127.0.0.1:{port}/{PASSWORD}?key={PASSWORD}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def accepted(self):
        return [post.headers["webhook-id"] for post in list(self.posts) if post.status == 204]

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


def _program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(name)


class Mosquitto:
    """It needs the password, and keeps its subscriber's session through a restart."""

    def __init__(self, folder):
        folder.mkdir()
        (self.port, tls_port), self._folder = free_ports(2), folder
        write_certificate(folder)
        self.tls_url, self.ca = f"mqtts://me:{PASSWORD}@127.0.0.1:{tls_port}", folder / "cert.pem"
        self.url = f"mqtt://me:{PASSWORD}@127.0.0.1:{self.port}"
        command = [_program("mosquitto_passwd"), "-c", "-b", "passwords", "me", PASSWORD]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {folder}/passwords\n"
            f"persistence true\npersistence_location {folder}/\nuser {getpass.getuser()}\n"
            f"listener {tls_port} 127.0.0.1\ncertfile {self.ca}\nkeyfile {folder}/key.pem\n"
        )
        self.start()
        self.messages, subscribed = [], threading.Event()
        client = self._client = Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        client.username_pw_set("me", PASSWORD)
        client.reconnect_delay_set(0.1, 0.1)
        client.on_connect = lambda *_: subscribed.is_set() or client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        wait_for(subscribed.is_set)

    def start(self):
        command = [_program("mosquitto"), "-c", "mosquitto.conf"]
        self._process = subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: accepts(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
        self.stop()

    def publish(self, topic, payload):
        self._client.publish(topic, payload, qos=1, retain=True)

    def statuses(self):
        return [m.payload.decode() for m in list(self.messages) if m.topic.endswith("/status")]

    def events(self):
        messages = (m for m in list(self.messages) if "/events/" in m.topic)
        return [(message.topic, json.loads(message.payload)) for message in messages]

    def first_arrivals(self):
        return list(dict.fromkeys(body["id"] for _, body in self.events()))

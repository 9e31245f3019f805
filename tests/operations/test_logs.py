"""The server's own log."""

import json
import signal
import subprocess
import sys

import pytest

from tests.service.live_sources import free_ports

TOKEN = "hunter2-hunter2-hunter2"
CARELESS_LIBRARY = f"""
import logging, sys, warnings
from huggingface_hub.utils import tqdm
from ontal.logs import log_to_stderr
from ontal.settings import ServerSettings

log_to_stderr(ServerSettings(log_format=sys.argv[1], log_level="warning", read_token="{TOKEN}"))
logging.getLogger("ontal.part").info("Too slight.")
list(tqdm(range(3)))
logging.getLogger("huggingface_hub").warning("Refused %r.", "Bearer {TOKEN}")
warnings.warn("Slow: redis://:hunter2@store:6379")
try:
    raise OSError(5, "Cannot open", "rtsp://viewer:hunter2's@hall/main?key=hunter2")
except OSError as error:
    raise RuntimeError("It failed.") from error
"""


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_secrets_stay_out_of_messages_warnings_and_tracebacks(log_format):
    command = [sys.executable, "-c", CARELESS_LIBRARY, log_format]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert "hunter2" not in log
    assert "Too slight" not in log
    for kept in ("'Bearer ***'", "redis://***@store:6379", "rtsp://***@hall/main", "It failed."):
        assert kept in log
    if log_format == "json":
        *warnings, crash = map(json.loads, log.splitlines())
        assert [line["level"] for line in warnings] == ["WARNING", "WARNING"]
        assert crash["traceback"].endswith("RuntimeError: It failed.")


def serve_as_json(*arguments):
    command = [sys.executable, "-m", "ontal", "serve", "--log-format=json", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_every_line_of_a_server_s_life_is_json(registry):
    camera = f"hall=rtsp://viewer:hunter2@127.0.0.1:{free_ports(1)[0]}/main"
    lines = []
    with serve_as_json("--port=0", "--http-port=0", "--model=tiny", "--camera", camera) as server:
        try:
            while not all(word in str(lines) for word in ("Listening on", "is offline")):
                lines.append(json.loads(server.stderr.readline()))
        finally:
            server.send_signal(signal.SIGTERM)
        lines += map(json.loads, server.stderr)
    assert server.returncode == 0
    assert all(line.keys() == {"time", "level", "logger", "message"} for line in lines)
    assert "Draining." in [line["message"] for line in lines]
    assert "hunter2" not in str(lines)


def test_a_refusal_to_start_is_json_too():
    with serve_as_json("--admin-token=short") as server:
        [line] = map(json.loads, server.stderr)
    assert (server.returncode, line["level"]) == (1, "ERROR")
    assert "at least 16" in line["message"]

"""`ontal bench` against real servers. Only lower bounds on time are asserted."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from xml.etree import ElementTree

import psutil
import pytest

from ontal_client import Client
from tests.service.server_process import ServerProcess
from tests.service.waiting import wait_for

BRIEF = ("--seconds", 0.5, "--warm-up-seconds", 0)
PATIENT = ("--target-ms", 60_000)


def stalled(ontal, address, stop, go, *options):
    """Measures the second second of three streams, while something stands still until the third."""

    def stall():
        with Client(address) as client:
            wait_for(lambda: any(each.position_seconds for each in client.list_streams()))
        stop()
        time.sleep(2.5)
        go()

    load = ("--input", "features", "--streams", 3, "--warm-up-seconds", 1, "--seconds", 1)
    with ThreadPoolExecutor() as threads:
        stalling = threads.submit(stall)
        result = ontal("bench", "--server", address, *load, "--target-ms", 300, *options)
        stalling.result()
    return result


def test_a_stall_counts_against_every_snippet_that_it_delays(ontal, home, registry, stack):
    server = stack.enter_context(closing(ServerProcess(home, home / "events.db")))
    result = stalled(ontal, server.address, server.freeze, server.wake, "--json")
    report = json.loads(result.stdout)
    [trial] = report["trials"]
    # A sender that waited for each answer would have had one slow snippet a stream, or none.
    assert trial["decisions"] + trial["missed"] == 12
    assert min(trial["latency_ms"]["p50"], trial["stages_ms"]["transport"]["p50"]) > 300
    assert (report["most_streams"], report["timing_only"]) == (0, False)
    assert "their events stay in the server's log" in result.stderr


def test_it_owns_up_when_its_sender_falls_behind(ontal, serve):
    def tell_senders(number):
        for process in multiprocessing.active_children():
            os.kill(process.pid, number)

    stop, go = (lambda n=n: tell_senders(n) for n in (signal.SIGSTOP, signal.SIGCONT))
    result = stalled(ontal, serve().server.address, stop, go)
    assert "The load generator itself fell behind" in result.stdout
    assert "No trial held" in result.stdout


def test_the_search_takes_a_refusal_as_past_capacity(ontal, serve):
    token = "a token of some length"
    server = ("--server", serve(max_streams=2, admin_token=token).server.address)
    load = ("--input", "frames", "--height", 32, "--search-from", 3, *BRIEF, *PATIENT)
    report = json.loads(ontal("bench", *server, "--token", token, *load, "--json").stdout)
    tried = [(trial["streams"], trial["verdict"]) for trial in report["trials"]]
    assert (tried, report["most_streams"]) == ([(3, "refused"), (1, "holds"), (2, "holds")], 2)
    assert report["trials"][-1]["stages_ms"]["lookahead"]["p50"] == pytest.approx(33.33)
    refused = ontal("bench", *server, "--input", "features")
    assert (refused.exit_code, "needs a valid token" in refused.stderr) == (1, True)


def test_its_own_server_leaves_only_a_labelled_report(ontal, recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("ONTAL_STORE", str(tmp_path / "the user's.db"))
    children, output = set(psutil.Process().children()), tmp_path / "report"
    model = ("--backbone", recipe.backbone, "--set", "max_lag_seconds=30")
    load = ("--height", 32, "--streams", "1,3", *BRIEF, *PATIENT)
    result = ontal("bench", *model, *load, "--set", "webhook_secret=whsec_AAAA", "--output", output)
    assert "The largest trial that held: 3 streams" in result.stdout
    assert not (tmp_path / "the user's.db").exists()
    assert not any(
        "serve" in each.cmdline() for each in set(psutil.Process().children()) - children
    )

    report = json.loads((output / "bench.json").read_text())
    assert (report["format_version"], report["timing_only"]) == (1, True)
    assert report["server_start_seconds"] > 0 and report["added_memory"]["host_megabytes"] > 0
    trial = report["trials"][-1]
    assert (trial["decisions"], trial["server"]["decoders"]) == (6, {"software": 3})
    assert all(trial["stages_ms"][stage]["p50"] > 0 for stage in ("decode", "backbone", "head"))
    plot = " ".join(ElementTree.parse(output / "bench.svg").getroot().itertext())
    for text in (plot, result.stdout):
        assert "Timing only" in text and report["hardware"] in text and "whsec" not in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--streams 0", "numbers from 1"),
        ("--streams 2 --search-from 3", "cannot go with it"),
        ("--height 33", "even"),
        ("--set max_bach=3", "a server's setting"),
        ("--set host=0.0.0.0", "start a server yourself"),
        ("--model falls --random-weights", "cannot go with a model"),
        ("--server 127.0.0.1:1 --head paper", "cannot go with --server"),
        (f"--video {__file__}", "not a video"),
        (f"--output {__file__}/folder", "Cannot write"),
    ],
)
def test_a_mistake_gets_one_sentence(ontal, arguments, words):
    result = ontal("bench", *arguments.split())
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert words in result.stderr

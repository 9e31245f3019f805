"""Every fenced block of the manual is run. special_cases.py has the exceptions.

Each page is followed from its top, in a folder of its own that holds what props.py writes. Samples
reach only the hosts that hosts.py replaces. To try one page: DOCS_PAGE=api.md pytest tests/docs
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.docs import special_cases
from tests.docs.hosts import other_hosts
from tests.docs.pages import PAGES, Block
from tests.isolation import pytest_in_isolation

PROGRAMS = "grpcurl", "mediamtx", "mosquitto_sub", "openssl", "redis-cli"


@pytest.mark.timeout(900)
def test_the_samples_run(tmp_path):
    """In isolation, where the usual ports are free."""
    for program in PROGRAMS:
        shutil.which(program) or missing(program)
    status = pytest_in_isolation(
        Path(__file__).with_name("in_isolation.py"),
        *("-q", "--tb=short", "--durations=20", f"--basetemp={tmp_path}/t"),
        *("-k", os.environ.get("DOCS_PAGE", "")),
        HF_HUB_CACHE=str(tmp_path / "hub"),
        HF_HUB_OFFLINE="1",
        LOGNAME="root",  # the user that mosquitto is told to stay
    )
    assert status == 0


def test_every_special_case_is_still_needed():
    blocks = [block for page in PAGES for block in page.blocks()]
    samples = [block.text for block in blocks]
    samples += [
        command
        for block in blocks
        if block.language in ("sh", "console")
        for command, _ in block.commands()
    ]
    for name in ("NOT_RUN", "TEXTS", "ENDLESS", "SMALLER", "BEFORE"):
        for pattern in getattr(special_cases, name):
            assert re.search(pattern, "\n".join(samples), re.MULTILINE), f"{name}: {pattern}"


@pytest.mark.parametrize(
    ("sample", "host"),
    [
        ("ontal streams add a rtsp://me:pass@lobby/main", "lobby"),
        ("ontal serve --mqtt mqtt://[2001:db8::1]", "[2001:db8::1]"),
        ("ontal watch --server ipv4:127.0.0.1:1,192.0.2.1:2", "192.0.2.1"),
        ("ontal watch --server=gpu", "gpu"),
        ('Client("gpu:50051")', "gpu"),
        ("redis-cli -h store", "store"),
        ("curl elsewhere.example/metrics", "elsewhere.example"),
    ],
)
def test_other_hosts_are_noticed(sample, host):
    assert other_hosts(sample) == {host}


def test_a_block_is_split_into_whole_commands():
    text = "# first\na \\\n  b  # why\n\ncat <<E\nx\nE\nif a; then\n  b\nfi\n"
    commands = [command for command, _ in Block("sh", text).commands()]
    assert commands == ["a \\\n  b", "cat <<E\nx\nE", "if a; then\n  b\nfi"]

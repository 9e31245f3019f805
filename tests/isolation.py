"""Tests in namespaces of their own, where nothing can leave loopback or be left running."""

import os
import shutil
import subprocess
import sys

from tests.conftest import missing

ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def pytest_in_isolation(*arguments, **variables):
    """Returns the exit status."""
    if not all(map(shutil.which, ("unshare", "ip", "ss"))) or subprocess.call([*ALONE, "true"]):
        missing("a way to make a network namespace (unshare, and iproute2)")
    script = 'ip link set lo up && "$@"; exit $?'
    command = [*ALONE, "sh", "-c", script, "sh", sys.executable, "-m", "pytest", *arguments]
    return subprocess.call(command, env=os.environ | {"ONTAL_TEST_IS_ISOLATED": "1"} | variables)

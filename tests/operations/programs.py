"""Other people's programs, run from the root of the checkout."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from tests.conftest import missing

ROOT = Path(__file__).parents[2]


def program(name):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(name)


def run(name, *arguments, cwd=ROOT, **options):
    """Returns what it printed, which must have been a success."""
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout

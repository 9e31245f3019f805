"""The hardware and versions that go with every figure."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from ontal_models.cores import usable_cores

CORES = usable_cores()
PACKAGES = ("ontal", "torch", "av", "grpcio")


def hardware(gpu: str | None = None) -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    parts = named[1] if named else platform.machine(), f"{CORES} cores", memory, gpu
    return ", ".join(filter(None, parts))


def versions(*more: str) -> dict[str, str]:
    system = {platform.system(): platform.release(), "Python": platform.python_version()}
    return system | {package: version(package) for package in (*PACKAGES, *more)}

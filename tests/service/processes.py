"""What this process and its children hold, as Linux's /proc shows it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


def children(pid):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it may end at any moment
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == pid and state != "Z":
                found.append(int(folder.name))
    return found


def worker_hosts(server_pid=None):
    hosts = []
    for pid in children(server_pid or os.getpid()):
        with suppress(OSError):
            if b"ontal.workers.host" in Path(f"/proc/{pid}/cmdline").read_bytes():
                hosts.append(pid)
    return hosts


def workers(server_pid=None):
    return {pid for host in worker_hosts(server_pid) for pid in children(host)}


@dataclass
class Usage:
    megabytes: float  # written memory that no other process shares
    threads: int
    descriptors: int

    @classmethod
    def of(cls, *pids):
        usage = cls(0.0, 0, 0)
        for folder in (Path(f"/proc/{pid}") for pid in pids):
            with suppress(OSError, IndexError):
                rollup = (folder / "smaps_rollup").read_text()
                usage.megabytes += int(rollup.partition("Private_Dirty:")[2].split()[0]) / 1024
                usage.threads += len(list((folder / "task").iterdir()))
                usage.descriptors += len(list((folder / "fd").iterdir()))
        return usage

"""Time and peak memory of each command, at a usual size and at ten times that.

python -m benchmarks.commands [--times 1 10] [--work DIR] [CASE...]

The backbone is tiny and the frames are 96 x 72, so this times what ontal adds to a backbone.
"""

import argparse
import os
import re
import select
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.command_inputs import made

# <kind-N> is an input whose size is multiplied. A model named `yard` and a server are at hand.
CASES = {
    "help": "ontal --help",
    "models-list": "ontal models list",
    "probe": "ontal probe <minutes-12>/long.mp4",
    "train": "ontal train <videos-12> --labels <videos-12>/points.csv --name timed "
    "--backbone {backbone}",
    "detect-folder": "ontal detect <videos-12> --model yard",
    "detect-file": "ontal detect <minutes-12> --model yard",
    "detect-offline": "ontal detect <minutes-12> --model yard --offline",
    "eval": "ontal eval --truth <predictions-30000>/truth.json "
    "--predictions <predictions-30000>/found.json --report {home}/report.html",
    "labels-convert": "ontal labels convert <points-36000>",
    "label": "ontal label <videos-12> --labels {home}/labels.csv --port 0",
    "watch-all": "ontal watch --server {server} --no-follow --json",
    "watch-one-stream": "ontal watch --server {server} --no-follow --stream camera-7",
    "web-export": "curl --fail --silent --noproxy * {page}/api/events.csv",
    "web-newest": "curl --fail --silent --noproxy * {page}/api/events/older",
}
EVENTS = 100_000
LABEL_IS_READY = b"Label at"
SAMPLE_SECONDS = 0.1


def measure(command: Sequence[str], output: Path, server: psutil.Process | None) -> str:
    """Over the command and its workers, and the server if it asks one."""
    cpu_seconds: dict[int, float] = defaultdict(float)
    before = sum(server.cpu_times()[:2]) if server else 0
    peak, started = 0, time.monotonic()
    with output.open("wb") as file:
        process = psutil.Popen(_runnable(command), stdout=file, stderr=subprocess.STDOUT)
    exited, is_over = os.pidfd_open(process.pid), False
    while not is_over:
        is_over = bool(select.select([exited], [], [], SAMPLE_SECONDS)[0])
        is_ready = command[1] == "label" and LABEL_IS_READY in output.read_bytes()
        seconds, memory = time.monotonic() - started, 0
        for each in filter(None, [process, server, *process.children(recursive=True)]):
            with suppress(psutil.NoSuchProcess):
                cpu_seconds[each.pid] = sum(each.cpu_times()[:2])
                memory += each.memory_info().rss
        peak = max(peak, memory)
        if is_ready:
            process.terminate()
            break
    os.close(exited)
    if process.wait():
        raise SystemExit(f"{' '.join(command)} failed:\n{output.read_text()[-2000:]}")
    return f"{seconds:.2f} s | {sum(cpu_seconds.values()) - before:.1f} s | {peak / 1e6:.0f} MB"


@contextmanager
def serving(store: Path) -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    command = ["ontal", "serve", "--port", "0", "--http-port", "0", "--store", str(store)]
    server = psutil.Popen(_runnable(command), stderr=subprocess.PIPE, text=True)
    try:
        said = ""
        while not (address := re.search(r"Listening on (\S+)", said)):
            if not (line := server.stderr.readline()):
                raise SystemExit(f"The server did not start:\n{said}")
            said += line
        yield server, {"server": address[1], "page": re.findall(r"Watch at (\S+)", said)[0]}
    finally:
        server.terminate()
        server.communicate()


def run_case(case: str, times: int, work: Path) -> str:
    home = work / "home"
    shutil.rmtree(home, ignore_errors=True)  # with the cached features
    home.mkdir()
    text = re.sub(
        r"<(\w+)-(\d+)>", lambda m: str(made(work, f"{m[1]}-{int(m[2]) * times}")), CASES[case]
    )
    with ExitStack() as stack:
        server, places = None, {}
        if "{server}" in text or "{page}" in text:
            server, places = stack.enter_context(serving(made(work, f"events-{EVENTS * times}")))
        command = text.format(home=home, backbone=made(work, "backbone-0"), **places).split()
        return measure(command, home / "output", server)


def _train_once(work: Path) -> None:
    if not (work / "models" / "yard").exists():
        videos, backbone = made(work, "videos-12"), made(work, "backbone-0")
        command = f"ontal train {videos} --labels {videos}/points.csv --backbone {backbone}"
        command += " --name yard"
        subprocess.run(_runnable(command.split()), check=True, capture_output=True)


def _runnable(command: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", *command] if command[0] == "ontal" else list(command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--work", type=Path, default=Path("build/commands"), help="for the inputs")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}")
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    os.environ.update(ONTAL_HOME=str(work / "home"), ONTAL_REGISTRY=str(work / "models"))
    _train_once(work)
    print("| Case | Size | Wall | CPU | Peak memory |\n|---|---|---|---|---|")
    for case in options.cases or CASES:
        has_size = re.search("<|{server}|{page}", CASES[case])
        for times in options.times if has_size else [1]:
            print(f"| {case} | {times}x | {run_case(case, times, work)} |", flush=True)
    print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()

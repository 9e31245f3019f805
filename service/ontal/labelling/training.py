"""`ontal train` in a process of its own, so that labelling goes on meanwhile."""

import asyncio
import json
import os
import shlex
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from ontal_models.errors import InputError

NICENESS = 10  # the frames to label come first
KEPT_MESSAGES = 12
MAX_LINE_BYTES = 2**24


@dataclass
class Run:
    status: Literal["idle", "running", "done", "failed", "stopped"] = "idle"
    stages: dict[str, float] = field(default_factory=dict)
    messages: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_MESSAGES))
    model: dict[str, Any] | None = None


class Trainer:
    def __init__(self, arguments: Sequence[str]) -> None:
        """`arguments` are those of `ontal train`, but for the name and the backbone."""
        self._arguments = arguments
        self._run = Run()
        self._task: asyncio.Task[None] | None = None

    def start(self, name: str, backbone: str) -> None:
        if self._run.status == "running":
            raise InputError("Training is under way already.")
        self._run = Run("running")
        options = [f"--name={name}", f"--backbone={backbone}", "--json", "--json-progress"]
        self._task = asyncio.create_task(self._train(self._run, [*options, *self._arguments]))

    async def stop(self) -> None:
        run = self._run  # another may have started by the time that this one has ended
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])
            run.status = "stopped"

    def describe(self) -> dict[str, Any]:
        run = self._run
        return {
            "status": run.status,
            "stages": list(run.stages.items()),
            "messages": list(run.messages),
            "report": _report(run.model) if run.model and run.status == "done" else None,
        }

    async def _train(self, run: Run, arguments: Sequence[str]) -> None:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "ontal", "train", *arguments),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MAX_LINE_BYTES,
            )
        except OSError as error:
            run.status = "failed"
            return run.messages.append(f"Training could not start: {error.strerror}.")
        assert process.stdout and process.stderr
        try:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
            await asyncio.gather(_follow(run, process.stdout), _listen(run, process.stderr))
            if (code := await process.wait()) < 0:
                run.messages.append(f"Error: Signal {-code} ended training; memory may be short.")
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
            run.status = "done" if run.model else "failed"


async def _follow(run: Run, output: asyncio.StreamReader) -> None:
    async for line in output:
        if not line.startswith(b"{"):  # from a library
            continue
        if "stage" in (record := json.loads(line)):
            run.stages[record["stage"]] = record["done"]
        else:
            run.model = record


async def _listen(run: Run, errors: asyncio.StreamReader) -> None:
    async for line in errors:
        # A download's progress bar redraws itself after each carriage return.
        if text := line.decode(errors="replace").rstrip().rpartition("\r")[2]:
            run.messages.append(text)


def _report(model: dict[str, Any]) -> dict[str, Any]:
    # A bare name follows promotions, but means this version only while it is in production.
    reference = model["name"] if "production" in model["aliases"] else model["reference"]
    command = ["ontal", "serve", "--model", reference]
    for setting in ("home", "registry"):
        if value := os.environ.get(f"ONTAL_{setting.upper()}"):
            command += [f"--{setting}", value]
    return {
        "reference": model["reference"],
        "mean_ap": model["mean_ap"],
        "validation": model["validation"],
        "command": shlex.join(command),
    }

"""A reader's terminals: commands in bash, of which some go on until Ctrl-C."""

import os
import signal
import subprocess
from contextlib import suppress

from tests.service.waiting import wait_for

INTERRUPTED = 0, 128 + signal.SIGINT, -signal.SIGINT


class Job:
    def __init__(self, command, folder, environment, log):
        self.command, self._log, self._variables = command, log, log.with_suffix(".env")
        with log.open("w") as output:
            self._process = subprocess.Popen(
                ["bash", "-aeuo", "pipefail", "-c", f"{command}\nenv -0 > {self._variables}"],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
                # A test run in the background would pass on that Ctrl-C is ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def __str__(self):
        return f"$ {self.command}\n{self.output()}"

    def output(self):
        return self._log.read_text()

    def finish(self):
        """Returns the variables that it leaves."""
        assert self._process.wait() == 0, self
        assert "Traceback" not in self.output(), self
        return dict(each.split("=", 1) for each in self._variables.read_text().split("\0")[:-1])

    def wait_to_print(self, pattern):
        with suppress(AssertionError):
            wait_for(lambda: pattern.search(self.output()) or self._process.poll() is not None)
        assert pattern.search(self.output()), self

    def interrupt(self):
        assert "Traceback" not in self.output(), self
        self._signal(signal.SIGINT)
        assert self._process.wait() in INTERRUPTED, self

    def kill(self):
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _signal(self, number):
        if self._process.poll() is None:
            os.killpg(self._process.pid, number)


class Terminal:
    """Variables and `cd` carry over from one command to the next."""

    def __init__(self, folder, environment, logs):
        self._environment, self._logs = environment | {"PWD": str(folder)}, logs
        self._jobs, self.running = [], []

    def run(self, command):
        job = self._start(command)
        self._environment = job.finish()
        return job

    def leave_running(self, command, until):
        job = self._start(command.removesuffix("&"))
        self.running.append(job)
        job.wait_to_print(until)
        return job

    def interrupt(self):
        while self.running:
            self.running.pop().interrupt()

    def close(self):
        for job in self._jobs:
            job.kill()
            print(job)

    def _start(self, command):
        log = self._logs / f"{len(self._jobs)}.log"
        self._jobs.append(Job(command, self._environment["PWD"], self._environment, log))
        return self._jobs[-1]

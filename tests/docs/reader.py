"""Does with each block of a page what a reader would."""

import json
import re

from ontal.outputs.messages import payload
from ontal_client import COMPLETED, Event
from tests.docs import special_cases as cases
from tests.docs.checks import check_command
from tests.docs.hosts import localise

PATH_ARGUMENT = r"--(?:constraint|file|from-env-file|kustomize|volume) ([^\s:]+)"


def matching(table, text):
    return [value for pattern, value in table.items() if re.search(pattern, text, re.MULTILINE)]


def assert_shows(output, lines):
    """Numbers, ids and spacing may differ."""

    def outline(text):
        return re.sub(r"\b[0-9a-f]{32}\b|\d[\d.,]*", "0", " ".join(text.split()))

    for line in lines:
        assert line == "..." or outline(line) in outline(output), f"No {line!r} in:\n{output}"


class Reader:
    def __init__(self, terminal, folder, stand_ins):
        self._terminal, self._folder, self._stand_ins = terminal, folder, stand_ins

    def follow(self, block):
        assert block.language in METHODS, f"No test covers this block:\n{block.text}"
        METHODS[block.language](self, block)

    def shell(self, block):
        for command, shown in block.commands():
            check_command(command)
            if matching(cases.NOT_RUN, command):
                for path in re.findall(PATH_ARGUMENT, command):
                    self._terminal.run(f"ls -d {path}")
            else:
                assert_shows(self._run(command).output(), shown)

    def python(self, block):
        self._run_on_file("python", "sample.py", block)

    def settings(self, block):
        self._run_on_file("ontal serve --config", "ontal.toml", block)

    def labels(self, block):
        self._run_on_file("ontal labels convert", "sample.csv", block)

    def json(self, block):
        """Predictions, or else a message, whose keys must be those of a real one."""
        if "results" in (sample := json.loads(block.text)):
            self._run_on_file("ontal eval --truth segments.json --predictions", "x.json", block)
        else:
            real = json.loads(payload(Event(kind=COMPLETED)))
            assert sample.keys() == real.keys() and sample["data"].keys() <= real["data"].keys()

    def text(self, block):
        commands = matching(cases.TEXTS, block.text)
        assert commands, f"No test covers this block:\n{block.text}"
        if commands[0]:
            self._run_on_file(commands[0], "sample.txt", block)

    def _run_on_file(self, command, name, block):
        (self._folder / name).write_text(localise(block.text, self._stand_ins))
        self._run(f"{command} {name}", block.text)

    def _run(self, command, file_text=""):
        sample = f"{command}\n{file_text}"
        for commands in matching(cases.BEFORE, sample):
            for each in commands:
                self._type(each, each)
        if re.search(cases.CLIENTS, sample) and not self._has_server():
            for each in cases.USUAL_SERVER:
                self._type(each, each)
        return self._type(command, sample)

    def _type(self, command, sample):
        command = localise(command, self._stand_ins | cases.SMALLER)
        if "ontal serve" in command:
            self._terminal.interrupt()
        if awaited := matching(cases.ENDLESS, sample):
            return self._terminal.leave_running(command, re.compile(awaited[0]))
        return self._terminal.run(command)

    def _has_server(self):
        return any("ontal serve" in job.command for job in self._terminal.running)


METHODS = {
    "sh": Reader.shell,
    "console": Reader.shell,
    "python": Reader.python,
    "toml": Reader.settings,
    "json": Reader.json,
    "text": Reader.text,
    "csv": Reader.labels,
}

"""What can be said of a command without running it."""

import re
from functools import cache

from typer.main import get_command

from ontal.cli.main import app
from tests.docs.pages import ROOT
from tests.docs.special_cases import MADE_BY_THE_READER

CLI = get_command(app)
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
FOLDERS = r"\.ci|benchmarks|clients|deploy|docs|models/ontal_models|proto|service|tests"


def parameters(command=CLI):
    """Those of the command and of all below it."""
    below = getattr(command, "commands", {}).values()
    return [*command.params, *(each for child in below for each in parameters(child))]


def flags(parameters):
    return {"--help", *(flag for each in parameters for flag in each.opts + each.secondary_opts)}


@cache
def script_flags(*paths):
    files = [file for path in paths for file in (*path.rglob("*.py"), path.with_suffix(".py"))]
    source = "".join(file.read_text() for file in files if file.is_file())
    found = set(re.findall(rf'"({FLAG})"', source))
    switches = re.findall(r'"--([\w-]+)",\s+action=argparse\.BooleanOptionalAction', source)
    return found | {f"--no-{name}" for name in switches}


def check_command(text):
    for path in re.findall(rf"(?<![\w/.:-])(?:\./)?((?:{FOLDERS})/[\w./-]*)", text):
        assert (ROOT / path).exists() or path in MADE_BY_THE_READER, f"{text}: there is no {path}"
    for target in re.findall(r"^make ([\w-]+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(), f"{text}: no such target"
    for module, path, rest in re.findall(r"python (?:-m (benchmarks\S+)|(\S+\.py))(.*)", text):
        script = ROOT / (path or module.replace(".", "/"))
        assert script.is_dir() or script.with_suffix(".py").exists(), f"{text}: no such script"
        _check_flags(text, rest, script_flags(script))
    # After another program's words, as in `docker run`, "ontal" may be a name and no command.
    start = rf"(?:^|[|;&(] ?|\s(?=ontal (?:{'|'.join(CLI.commands)})\b))"
    for arguments in re.findall(rf"{start}ontal ([^|;&)]*)", text):
        _check_ontal(text, arguments.split())


def _check_ontal(text, words):
    command, known = CLI, flags(CLI.params)
    for before, word in zip(["", *words], words, strict=False):
        is_name = re.fullmatch(r"[a-z]+", word) and not before.startswith("--")
        if is_name and hasattr(command, "commands"):
            assert word in command.commands, f"{text}: there is no command {word}"
            command = command.commands[word]
            known |= flags(command.params)
    _check_flags(text, " ".join(words), known)


def _check_flags(text, arguments, known):
    unknown = set(re.findall(FLAG, arguments)) - known
    assert not unknown, f"{text}: there is no {', '.join(unknown)}"

"""Links, and the commands, flags, variables and files that the text names."""

import re

import pytest

from tests.docs.checks import FLAG, check_command, flags, parameters, script_flags
from tests.docs.pages import PAGES, ROOT, Page
from tests.docs.special_cases import FOREIGN_FLAGS

FOLDERS = "benchmarks", "clients", "models", "proto", "service", "tests"
SOURCES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]

every_page = pytest.mark.parametrize("page", PAGES, ids=str)


def broken_links(page):
    for link in page.links():
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.path.parent / path if path else page.path
            if not target.exists() or (anchor and anchor not in Page(target).anchors()):
                yield link


@every_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in Page(ROOT / "README.md").links()}
    assert {page.path for page in PAGES} - linked == {ROOT / "README.md"}


@every_page
def test_commands_flags_and_variables_exist(page):
    known = flags(parameters()) | script_flags(ROOT / "benchmarks", ROOT / "clients/examples")
    known |= {each.envvar for each in parameters()} | FOREIGN_FLAGS
    for block in page.blocks():  # which may show pip's or Docker's
        known |= set(re.findall(FLAG, block.text))
    for span in page.code_spans():
        check_command(span)
        if span.startswith("-"):
            assert set(re.findall(FLAG, span)) <= known, span
    for text in (*page.code_spans(), *(block.text for block in page.blocks())):
        assert set(re.findall(r"\bONTAL_[A-Z_]*[A-Z]\b", text)) <= known, text


@every_page
def test_source_files_exist(page):
    for name in (span for span in page.code_spans() if re.fullmatch(r"[\w/]+\.py", span)):
        assert any(path.match(name) for path in SOURCES), name


def test_a_broken_link_is_noticed(tmp_path):
    (tmp_path / "a.md").write_text("# A `b`, c\n[1](#a-b-c) [2](a.md#d) [3](b.md) ![4](a.png)")
    assert list(broken_links(Page(tmp_path / "a.md"))) == ["a.md#d", "b.md", "a.png"]


@pytest.mark.parametrize(
    "command",
    [
        "ontal serv",
        "ontal models lst",
        "ontal --home x watch --actions a",
        "docker run ontal serve --nothing",
        "make tests",
        "python -m benchmarks.nothing",
        "python -m benchmarks.soak --days 1",
        "kubectl apply -f deploy/nothing.yaml",
    ],
)
def test_a_wrong_command_is_noticed(command):
    with pytest.raises(AssertionError):
        check_command(command)

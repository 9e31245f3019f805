"""The manual's pages, taken apart."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self):
        """Each command of a shell block, with the lines that it is shown to print."""
        found, command = [], ""
        for line in self.text.splitlines():
            if self.language == "console" and not command and not line.startswith("$ "):
                found[-1][1].append(line)
            elif command or line.strip()[:1] not in ("", "#"):
                command += line.removeprefix("$ ") + "\n"
                if _is_complete(command):
                    found.append((re.sub(r"\s+# .*$", "", command.strip()), []))
                    command = ""
        assert not command, f"This command is unfinished: {command}"
        return found


def _is_complete(command):
    if command.endswith("\\\n"):
        return False
    return not subprocess.run(["bash", "-nc", command], capture_output=True).stderr


class Page:
    def __init__(self, path):
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def __str__(self):
        return self.path.name

    def blocks(self):
        kinds = "fence", "code_block"
        return [Block(each.info, each.content) for each in self._tokens if each.type in kinds]

    def code_spans(self):
        return [each.content for each in self._inline if each.type == "code_inline"]

    def links(self):
        targets = (each.attrs.get("href") or each.attrs.get("src") for each in self._inline)
        return [target for target in targets if target]

    def anchors(self):
        """As GitHub makes them."""
        titles = (
            self._tokens[index + 1].content
            for index, token in enumerate(self._tokens)
            if token.type == "heading_open"
        )
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]

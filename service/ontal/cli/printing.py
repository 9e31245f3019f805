"""Events and tables as the commands show them. Results go to stdout, and the rest to stderr."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ontal_client import Event, Snippet

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]

COLORS = {"completed": "green", "gap": "yellow", "offline": "red", "online": "cyan"}


def print_event(event: "Event | Snippet", as_json: bool, prefix: str = "") -> None:
    from ontal_client import Snippet, to_dict

    fields = to_dict(event)
    if isinstance(event, Snippet):
        fields = {"kind": "snippet", **fields}
    if as_json:
        return typer.echo(json.dumps(fields))
    end = "..." if fields["end_seconds"] is None else f"{event.end_seconds:.2f}"
    if isinstance(event, Snippet):
        about = "  ".join(f"{label} {score:.2f}" for label, score in fields["scores"].items())
    elif event.label:
        about = f"{event.label} {event.score:.2f}{' (truncated)' * event.truncated}"
    else:
        about = event.reason
    kind = typer.style(f"{fields['kind']:<9}", fg=COLORS.get(fields["kind"]))
    span = f"{event.start_seconds:8.2f} to {end:>8} s"
    return typer.echo(
        f"{prefix}{printable(event.stream)}  {kind} {span}  {printable(about)}".rstrip()
    )


def local_time(unix_seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_seconds))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = [[printable(cell) or "-" for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def printable(text: str) -> str:
    """Names come from other people, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)

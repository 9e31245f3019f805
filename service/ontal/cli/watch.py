"""`ontal watch`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, print_event
from ontal.settings import ConnectionSettings
from ontal_models.errors import InputError

KINDS = ("started", "completed", "cancelled", "gap", "offline", "online")
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@with_settings
def watch(
    connection: ConnectionSettings,
    stream: Annotated[
        list[str] | None, typer.Option(help="Only this stream; repeat for more.")
    ] = None,
    classes: Annotated[str, typer.Option(help="Only these classes, separated by commas.")] = "",
    kinds: Annotated[str, typer.Option(help="Only these kinds, such as completed,gap.")] = "",
    min_score: Annotated[float, typer.Option(help="Only actions that score this or more.")] = 0,
    since: Annotated[
        str | None, typer.Option(help="Replay from 2027-01-31T08:00, or from 90m, 12h or 7d ago.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Stop at this time.")] = None,
    cursor: Annotated[str, typer.Option(help="Replay what came after this cursor.")] = "",
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Replay every event that is kept.")
    ] = False,
    follow: Annotated[
        bool, typer.Option(help="Wait for new events, or print the stored ones and exit.")
    ] = True,
    scores: Annotated[
        bool, typer.Option("--scores", help="Also print each snippet's class scores.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a server's events: those it has stored, and new ones as they happen."""
    conditions: dict[str, Any] = {
        "streams": stream or [],
        "cursor": cursor,
        "classes": _split(classes),
        "kinds": [_read_kind(kind) for kind in _split(kinds)],
        "min_score": min_score,
        "since": since and _read_time(since),
        "until": until and _read_time(until),
    }
    if scores and not follow:
        raise InputError("Scores are not stored, so --scores cannot go with --no-follow.")
    with connected(connection) as client:
        if not follow:
            for stored in client.events(**conditions):
                print_event(stored, as_json)
            return
        subscription = client.watch(from_start=from_start, snippets=scores, **conditions)
        typer.echo("Watching. Ctrl-C stops.", err=True)
        try:
            for event in subscription:
                print_event(event, as_json)
        except KeyboardInterrupt:
            if subscription.cursor:
                typer.echo(f"Go on with --cursor {subscription.cursor}", err=True)
            raise


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _read_kind(kind: str) -> str:
    if kind not in KINDS:
        raise InputError(f"A kind is one of {', '.join(KINDS)}, not {kind!r}.")
    return f"EVENT_KIND_{kind.upper()}"


def _read_time(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"([0-9.]+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: float(ago[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a time such as 2027-01-31T08:00, or 90m.") from None

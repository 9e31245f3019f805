"""`ontal watch`."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ontal.cli.arguments import ClassesOption, StreamsOption, split_names
from ontal.cli.connecting import connected
from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption, local_time, print_event
from ontal.settings import ConnectionSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_client import Event, Snippet

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@with_settings
def watch(
    connection: ConnectionSettings,
    stream: StreamsOption = None,
    classes: ClassesOption = None,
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
    from ontal.events.kinds import kind_named

    conditions: dict[str, Any] = {
        "streams": stream or [],
        "cursor": cursor,
        "classes": split_names(classes),
        "kinds": [kind_named(word) for word in split_names(kinds)],
        "min_score": min_score,
        "since": since and _read_time(since),
        "until": until and _read_time(until),
    }
    if scores and not follow:
        raise InputError("Scores are not stored, so --scores cannot go with --no-follow.")
    with connected(connection) as client:
        if not follow:
            for stored in client.events(**conditions):
                _print(stored, as_json)
            return
        subscription = client.watch(from_start=from_start, snippets=scores, **conditions)
        typer.echo("Watching. Ctrl-C stops.", err=True)
        try:
            for event in subscription:
                _print(event, as_json)
        except KeyboardInterrupt:
            if subscription.cursor:
                typer.echo(f"Go on with --cursor {subscription.cursor}", err=True)
            raise


def _print(message: "Event | Snippet", as_json: bool) -> None:
    """A camera's stream seconds do not tell a person when. Scores are never older than now."""
    started = message.start_time.seconds if hasattr(message, "start_time") else time.time()
    print_event(message, as_json, "" if as_json else f"{local_time(started)}  ")


def _read_time(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"([0-9.]+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: float(ago[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a time such as 2027-01-31T08:00, or 90m.") from None

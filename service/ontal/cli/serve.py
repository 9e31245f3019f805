"""`ontal serve`."""

import logging
import os
import signal
import threading
from contextlib import suppress
from dataclasses import replace

import typer

from ontal.cli.options import with_settings
from ontal.ports import PortTaken, listen
from ontal.settings import ServerSettings, home
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

USUAL_HTTP_PORT = 8751
STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
# The part that broke may be one that draining waits for.
BROKEN_DRAIN_SECONDS = 15.0


@with_settings
def serve(settings: ServerSettings) -> None:
    """Serve models over gRPC and in a web page, and pull cameras. Ctrl-C drains and stops."""
    import asyncio

    from ontal.logs import log_to_stderr
    from ontal.rpc.access import Access

    log_to_stderr(settings)
    settings = replace(settings, store=settings.store or str(home() / "events.db"))
    try:
        Access(settings)  # refuse before the seconds that loading torch takes
        asyncio.run(_serve_until_stopped(with_page(settings)))
    except InputError as error:
        _say(settings, f"Error: {error}", logging.ERROR)
        raise typer.Exit(1) from None


def with_page(settings: ServerSettings) -> ServerSettings:
    """Unless told otherwise: the page on its usual port, or else on any, and clips to play."""
    port = settings.http_port
    if port is None:
        port = 0
        with suppress(PortTaken), listen(settings.host, USUAL_HTTP_PORT):
            port = USUAL_HTTP_PORT
    return replace(settings, http_port=port, clips=settings.clips is not False)


async def _serve_until_stopped(settings: ServerSettings) -> None:
    """A signal stops it. So does breaking, for the sake of whatever would start it again."""
    import asyncio

    from ontal.server import allow_many_files, calm_the_collector, open_server

    allow_many_files()
    calm_the_collector()
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    async with open_server(settings) as server:
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, signalled.set)
        if settings.clips and not settings.clip_storage:
            place = f"{settings.clip_quota_gigabytes:g} GB of clips are kept in {home() / 'clips'}"
            _say(settings, f"Up to {place}; --no-clips keeps none.")
        _say(settings, f"Watch at {server.http_url} (metrics are at /metrics)")
        _say(settings, f"Listening on {server.address}")
        broken = server.health.broken
        reasons = [asyncio.create_task(each.wait()) for each in (signalled, broken)]
        await asyncio.wait(reasons, return_when=asyncio.FIRST_COMPLETED)
        for number in STOP_SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)  # a second signal does not wait
        if broken.is_set():
            _exit_after(BROKEN_DRAIN_SECONDS)
        _say(settings, "Draining.")
    if broken.is_set():
        raise typer.Exit(1)


def _exit_after(seconds: float) -> None:
    timer = threading.Timer(seconds, os._exit, [1])
    timer.daemon = True
    timer.start()


def _say(settings: ServerSettings, text: str, level: int = logging.INFO) -> None:
    """A person gets the bare sentence, and a log collector a line like the others."""
    if settings.log_format == "json":
        log.log(level, "%s", text)
    else:
        typer.echo(text, err=True)

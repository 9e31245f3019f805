"""`ontal serve`."""

import signal
import socket
from contextlib import suppress
from dataclasses import replace

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import log_to_stderr
from ontal.settings import ServerSettings, home

USUAL_HTTP_PORT = 8751


@with_settings
def serve(settings: ServerSettings) -> None:
    """Serve models over gRPC and in a web page, and pull cameras. Ctrl-C drains and stops."""
    import asyncio

    from ontal.rpc.access import Access

    Access(settings)  # refuse before the seconds that loading torch takes
    log_to_stderr()
    allow_many_files()
    settings = replace(settings, store=settings.store or str(home() / "events.db"))
    asyncio.run(_serve_until_signalled(with_page(settings)))


def with_page(settings: ServerSettings) -> ServerSettings:
    """Unless told otherwise: the page on its usual port, or else on any, and clips to play."""
    port = settings.http_port
    if port is None:
        port, family = 0, socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        with suppress(OSError):
            socket.create_server((settings.host, USUAL_HTTP_PORT), family=family).close()
            port = USUAL_HTTP_PORT
    return replace(settings, http_port=port, clips=settings.clips is not False)


def allow_many_files() -> None:
    """The usual 1024 descriptors are too few for a full server."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


async def _serve_until_signalled(settings: ServerSettings) -> None:
    import asyncio

    from ontal.server import open_server

    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    async with open_server(settings) as server:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signalled.set)
        if settings.clips and not settings.clip_storage:
            place = f"{settings.clip_quota_gigabytes:g} GB of clips are kept in {home() / 'clips'}"
            typer.echo(f"Up to {place}; --no-clips keeps none.", err=True)
        typer.echo(f"Watch at {server.http_url} (metrics are at /metrics)", err=True)
        typer.echo(f"Listening on {server.address}", err=True)
        await signalled.wait()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)  # a second signal does not wait
        typer.echo("Draining.", err=True)

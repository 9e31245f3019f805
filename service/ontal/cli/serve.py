"""`ontal serve`."""

import signal
from contextlib import suppress
from dataclasses import replace

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import log_to_stderr
from ontal.settings import ServerSettings, home


@with_settings
def serve(settings: ServerSettings) -> None:
    """Serve models over gRPC, and pull cameras. SIGTERM or Ctrl-C drains and stops."""
    import asyncio

    from ontal.rpc.access import Access

    Access(settings)  # refuse before the seconds that loading torch takes
    log_to_stderr()
    allow_many_files()
    settings = replace(settings, store=settings.store or str(home() / "events.db"))
    asyncio.run(_serve_until_signalled(settings))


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
        if server.http_url:
            typer.echo(f"Metrics are at {server.http_url}/metrics", err=True)
        typer.echo(f"Listening on {server.address}", err=True)
        await signalled.wait()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)  # a second signal does not wait
        typer.echo("Draining.", err=True)

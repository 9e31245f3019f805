"""Progress of a job with several stages, for a person or for the labelling page."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer


@contextmanager
def stage_bars() -> Iterator[Callable[[str, float], None]]:
    """A bar for each stage on a terminal. In a log, a line for each quarter of it."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    quarters: dict[str, int] = {}
    with Progress(console=console, disable=not console.is_terminal, redirect_stdout=False) as bars:

        def show(stage: str, done: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=done)
            if not console.is_terminal and int(4 * done) > quarters.get(stage, -1):
                quarters[stage] = int(4 * done)
                console.print(f"{stage}: {done:.0%}", highlight=False)

        yield show


@contextmanager
def stage_lines() -> Iterator[Callable[[str, float], None]]:
    """JSON for each percent. Once nobody reads it, the broken pipe ends the job."""
    percents: dict[str, int] = {}

    def show(stage: str, done: float) -> None:
        if percents.get(stage) != int(100 * done):
            percents[stage] = int(100 * done)
            typer.echo(json.dumps({"stage": stage, "done": done}))

    yield show

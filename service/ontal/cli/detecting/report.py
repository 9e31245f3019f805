"""Prints what `detect` finds as it comes, shows progress, and keeps the instances for a file."""

import time
from pathlib import Path
from typing import Self

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ontal.cli.detecting.sources import Source
from ontal.cli.printing import print_event, printable
from ontal_client import CANCELLED, COMPLETED, STARTED, Event, Snippet
from ontal_models.evaluation.predictions import Prediction, write_results


class Report:
    def __init__(
        self, total: int, output: Path | None, as_json: bool, scores: bool, hide_low_scores: bool
    ) -> None:
        self._output = output
        self.failures = 0
        self._as_json, self._scores, self._hide_low_scores = as_json, scores, hide_low_scores
        self._predictions: dict[str, list[Prediction]] = {}
        self._shown_started: set[str] = set()
        self._shown_instances = 0
        self._analysed_seconds = 0.0
        self._started_at = time.monotonic()
        console = Console(stderr=True)
        self._progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=Console().is_terminal,
            disable=not console.is_terminal,
        )
        self._task = self._progress.add_task("starting", total=total)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._progress.disable:
            self._progress.stop()
        if self._output and self._predictions:  # also when the server went away halfway
            ids = sorted(self._predictions)
            write_results(self._output, (p for id in ids for p in self._predictions[id]), ids)
        if self._predictions or self._shown_instances:
            typer.echo(
                f"Found {self._shown_instances} instance{'s' * (self._shown_instances != 1)} in "
                f"{self._analysed_seconds:.0f} s of footage, which took "
                f"{time.monotonic() - self._started_at:.1f} s.",
                err=True,
            )

    def take(self, source: Source, message: Event | Snippet, model_threshold: float) -> None:
        if isinstance(message, Snippet):
            self.advance(message.end_seconds - message.start_seconds)
            if self._scores:
                print_event(message, self._as_json)
            return
        if self._output and message.kind == COMPLETED:
            times = message.start_seconds, message.end_seconds
            self._predictions.setdefault(source.id, []).append(
                Prediction(source.id, *times, message.label, message.score, message.emitted_seconds)
            )
        if self._hide_low_scores and message.label and not self._passes(message, model_threshold):
            return
        self._shown_instances += message.kind == COMPLETED
        print_event(message, self._as_json)

    def advance(self, seconds: float) -> None:
        self._analysed_seconds += seconds
        self._progress.update(self._task, description=f"{self._analysed_seconds:.0f} s analysed")

    def finish(self, source: Source) -> None:
        self._predictions.setdefault(source.id, [])
        self._progress.advance(self._task)

    def fail(self, source: Source, error: Exception) -> None:
        """A camera's instances stand. Half a file's would be scored as if it were all."""
        self.failures += 1
        if isinstance(source.location, Path):
            self._predictions.pop(source.id, None)
        self._progress.advance(self._task)
        prefix = "" if str(source) in str(error) else f"{source}: "
        typer.echo(printable(f"Error: {prefix}{error}"), err=True)

    def _passes(self, event: Event, threshold: float) -> bool:
        """Show what the model's threshold would let out, and close each `started` that is shown."""
        passes = event.kind != CANCELLED and event.score >= threshold
        if event.kind == STARTED:
            if passes:
                self._shown_started.add(event.id)
        elif event.id in self._shown_started:
            self._shown_started.remove(event.id)
            event.kind = COMPLETED if passes else CANCELLED
            return True
        return passes

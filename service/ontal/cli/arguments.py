"""Values that several commands read from their arguments in the same way."""

import math
from typing import Annotated, Literal

import typer

Sampler = Literal["regular", "random", "clustering"]

StreamsOption = Annotated[list[str] | None, typer.Option(help="Only this stream; repeat for more.")]
ClassesOption = Annotated[str | None, typer.Option(help="Only these classes, separated by commas.")]


def split_names(text: str | None) -> list[str]:
    return [name for part in (text or "").split(",") if (name := part.strip())]


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value:g} is not a positive number.")
    return value

"""The options that say what to look for, shared by `detect` and `streams add`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_client import StreamConfig

ThresholdOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]SCORE",
        help="The lowest score to report, for all classes or for one; repeat for more.",
    ),
]
ClassesOption = Annotated[
    str | None, typer.Option(help="Report only these classes, separated by commas.")
]
EarlyOption = Annotated[
    bool, typer.Option("--early", help="Emit each instance when recognised, before it ends.")
]
CropOption = Annotated[
    str | None,
    typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Fractions of the picture to analyse."),
]


def stream_config(
    thresholds: list[str] | None, classes: str | None, early: bool, crop: str | None
) -> "StreamConfig":
    from ontal_client import StreamConfig

    names = filter(None, map(str.strip, (classes or "").split(",")))
    config = StreamConfig(classes=names, early=early, crop=crop or "")
    for threshold in thresholds or []:
        label, _, text = threshold.rpartition("=")
        try:
            score = float(text)
        except ValueError:
            raise InputError(f"A threshold is SCORE or CLASS=SCORE, not {threshold!r}.") from None
        if label:
            config.class_thresholds[label] = score
        else:
            config.threshold = score
    return config

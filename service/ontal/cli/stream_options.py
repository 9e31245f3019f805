"""The options that say what to look for, shared by `detect` and `streams add`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ontal.cli.arguments import split_names
from ontal_models.errors import InputError
from ontal_models.prompts.actions import NOTICE, split_actions

if TYPE_CHECKING:
    from ontal_client import StreamConfig

ActionsOption = Annotated[
    str | None,
    typer.Option(
        help="A preview, in place of --model: actions to find by name, separated by commas."
    ),
]
ThresholdOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]SCORE",
        help="The lowest score to report, for all classes or for one; repeat for more.",
    ),
]
EarlyOption = Annotated[
    bool, typer.Option("--early", help="Emit each instance when recognised, before it ends.")
]
CropOption = Annotated[
    str | None,
    typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Fractions of the picture to analyse."),
]


def preview_actions(actions: str | None, model: str | None) -> list[str]:
    """Those of --actions, if it was given, after saying what to expect of them."""
    if not actions:
        return []
    if model:
        raise InputError(f'--actions cannot go with the model {model}; --model "" unsets it.')
    names = split_actions(actions)
    typer.echo(NOTICE, err=True)
    return names


def stream_config(
    thresholds: list[str] | None, classes: str | None, early: bool, crop: str | None
) -> "StreamConfig":
    from ontal_client import StreamConfig

    config = StreamConfig(classes=split_names(classes), early=early, crop=crop or "")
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

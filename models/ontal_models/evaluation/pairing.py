"""Making sure that truth and predictions speak of the same videos and classes."""

import logging

from ontal_models.errors import InputError
from ontal_models.evaluation.predictions import Prediction, Results
from ontal_models.labels.checks import past_the_end, respell_videos, some
from ontal_models.labels.records import Labels
from ontal_models.labels.values import spelling_key

_logger = logging.getLogger(__name__)


def pair(truth: Labels, results: Results, subset: str | None) -> tuple[Labels, list[Prediction]]:
    """The truth and predictions to score. Whatever is left out or missing gets a warning."""
    whole = respell_videos(truth, results.video_ids)
    truth = whole if subset is None else whole.subset(subset)
    if subset is not None and not whole.subsets:
        _logger.warning("The truth names no subsets, so all of it is scored.")
    if not truth.classes:
        raise InputError("The truth holds no action to evaluate against.")
    _check_videos(truth, whole, results.video_ids)
    predictions = [each for each in results.predictions if each.video_id in truth.videos]
    _check_classes(truth, whole, sorted({each.label for each in predictions}))
    # Only a warning, since public benchmarks hold such labels and count them as missed.
    if late := past_the_end(truth, truth.durations):
        _logger.warning(late)
    return truth, predictions


def _check_videos(truth: Labels, whole: Labels, analysed: list[str]) -> None:
    known = set(analysed)
    missing = [repr(video) for video in truth.videos if video not in known]
    if len(missing) == len(truth.videos):
        raise InputError(
            f"No video is in both files: the truth has {some(missing)}, "
            f"and the predictions have {some([repr(video) for video in analysed]) or 'none'}."
        )
    if missing:
        hint = " (--subset scores one part of the truth)" if len(truth.subsets) > 1 else ""
        _logger.warning(
            f"The predictions lack {len(missing)} of the {len(truth.videos)} videos, "
            f"whose actions count as missed{hint}: {some(missing)}."
        )
    if unknown := [repr(video) for video in analysed if video not in whole.videos]:
        _logger.warning(
            f"The truth does not list these videos, so they are not scored: {some(unknown)}."
        )


def _check_classes(truth: Labels, whole: Labels, predicted: list[str]) -> None:
    classes = {spelling_key(label): label for label in whole.classes}
    for label in predicted:
        if (other := classes.get(spelling_key(label), label)) != label:
            raise InputError(
                f"One class is spelt {other!r} in the truth and {label!r} in the predictions."
            )
    if predicted and classes.keys().isdisjoint(map(spelling_key, predicted)):
        raise InputError(
            f"No class is in both files: the truth has {some(list(map(repr, truth.classes)))}, "
            f"and the predictions have {some(list(map(repr, predicted)))}."
        )
    if absent := sorted(set(predicted) - set(truth.classes)):
        _logger.warning(
            "These predicted classes are not in the scored truth, so they count as false alarms "
            f"but have no AP: {some(list(map(repr, absent)))}."
        )

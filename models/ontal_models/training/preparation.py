"""From a folder and its labels to a training job."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ontal_models.backbones.feature_files import load_features
from ontal_models.backbones.reading import FeatureReader
from ontal_models.backbones.recipe import DEFAULT_BACKBONE, resolve_recipe
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.labels.checks import check_durations, match_videos, respelt_ids, some
from ontal_models.labels.records import AMBIGUOUS, BACKGROUND, Labels, Segment
from ontal_models.recipe import DEFAULT_STRIDE_SECONDS, FeatureRecipe
from ontal_models.registry.manifest import MAX_CLASSES, check_name
from ontal_models.training.examples import Recording
from ontal_models.training.optimisation import Progress
from ontal_models.video.crop import Crop
from ontal_models.video.files import find_recordings, is_feature_file

log = logging.getLogger(__name__)

MIN_ACTION_LABELS = 4


@dataclass(frozen=True)
class FeatureChoice:
    backbone: str | None = None
    stride_seconds: float | None = None
    crop: Crop | None = None


@dataclass(frozen=True)
class Job:
    name: str
    labels: Labels
    recordings: Mapping[str, Recording]
    recipe: FeatureRecipe
    groups: Mapping[str, str] = field(default_factory=dict)
    crop: Crop | None = None


def prepare_job(
    name: str,
    folder: Path,
    labels: Labels,
    choice: FeatureChoice,
    compute: Compute,
    cache_folder: Path,
    progress: Progress = lambda stage, done: None,
    groups: Mapping[str, str] | None = None,
) -> Job:
    """Check all that can be checked at once, then get the labelled recordings' features."""
    check_name(name)
    found = find_recordings(folder)
    labels = match_videos(labels, found)
    check_trainable(labels)
    groups = _match_groups(groups, labels) if groups else {}
    if unused := sorted(found.keys() - labels.videos.keys()):
        log.warning(
            "%d of %d recordings have no label or are outside the subset, and are not used: %s.",
            *(len(unused), len(found), some(unused)),
        )
    paths = {video: found[video] for video in sorted(labels.videos)}
    recipe = _recipe(list(paths.values()), choice)
    reader = FeatureReader(recipe, compute, cache_folder, choice.crop)

    recordings, damaged = {}, []
    readings = reader.read_ahead(list(paths.values()), partial(progress, "Extracting features"))
    with closing(readings):
        for video, reading in zip(paths, readings, strict=True):
            extracted = reading.result()
            recordings[video] = Recording.of(extracted.features, extracted.duration_seconds)
            damaged += [
                Segment(video, g.start_seconds, g.end_seconds, AMBIGUOUS) for g in extracted.gaps
            ]
    check_durations(labels, {video: each.duration_seconds for video, each in recordings.items()})
    if damaged:
        spans = [f"{s.video_id} from {s.start_seconds:g} to {s.end_seconds:g} s" for s in damaged]
        log.warning("Damaged video is left out of the detector's training: %s.", some(spans))
    labels = replace(labels, ignored=labels.ignored + damaged)
    return Job(name, labels, recordings, recipe, groups, choice.crop)


def check_trainable(labels: Labels) -> None:
    backgrounds = sum(point.label == BACKGROUND for point in labels.points)
    actions = len(labels.points) - backgrounds + len(labels.segments)
    if actions < MIN_ACTION_LABELS:
        raise InputError(
            f"Training needs at least {MIN_ACTION_LABELS} labels of an action, not {actions}."
        )
    if labels.points and not backgrounds:
        raise InputError(
            f"No point is labelled {BACKGROUND}, so nothing shows where actions end; label frames "
            "chosen without looking at them (`ontal labels sample`), the empty ones included."
        )
    if len(labels.classes) > MAX_CLASSES:
        raise InputError(f"A model has at most {MAX_CLASSES} classes, not {len(labels.classes)}.")


def _match_groups(groups: Mapping[str, str], labels: Labels) -> dict[str, str]:
    """Groups that went unnoticed would let a network be judged on a scene that it knows."""
    ids = respelt_ids(groups, labels.videos)
    if labels.videos.keys().isdisjoint(ids.values()):
        raise InputError(
            f"The groups name no labelled video, only {some(list(map(repr, groups)))}."
        )
    return {ids[video]: group for video, group in groups.items()}


def _recipe(paths: list[Path], choice: FeatureChoice) -> FeatureRecipe:
    feature_files = [path for path in paths if is_feature_file(path)]
    if not feature_files:
        return resolve_recipe(
            choice.backbone or DEFAULT_BACKBONE, choice.stride_seconds or DEFAULT_STRIDE_SECONDS
        )
    if video := next((path for path in paths if not is_feature_file(path)), None):
        raise InputError(
            f"{video.name} is a video and {feature_files[0].name} is features; train on one kind."
        )
    if choice.backbone or choice.crop:
        raise InputError("A backbone and a crop apply to videos, not to .npy features.")
    # A wrong guess would put every label in the wrong place.
    if choice.stride_seconds is None:
        raise InputError(
            "A .npy file does not say how far apart its rows are: give --feature-stride in seconds."
        )
    width = load_features(paths[0]).shape[1]
    return FeatureRecipe(stride_seconds=choice.stride_seconds, width=width)

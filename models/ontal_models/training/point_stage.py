"""What only point labels need: a teacher for each fold, then pseudo-segments."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ontal_models.aapl.facts import TeacherFacts
from ontal_models.aapl.network import TeacherNetwork
from ontal_models.aapl.teacher import instances_of, score_recording
from ontal_models.calibration import Calibration
from ontal_models.devices import Compute
from ontal_models.standardisation import Standardise
from ontal_models.training.augmentation import Augmenter
from ontal_models.training.examples import Example
from ontal_models.training.folds import without
from ontal_models.training.optimisation import Progress, share_of
from ontal_models.training.pseudo_segments import with_pseudo_segments
from ontal_models.training.settings import TrainingSettings
from ontal_models.training.teaching import train_teacher
from ontal_models.training.validation import are_right


def teach(
    folds: Sequence[Sequence[Example]],
    classes: int,
    standardise: Standardise,
    settings: TrainingSettings,
    compute: Compute,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[list[TeacherNetwork], TeacherFacts, list[list[Example]]]:
    """The teachers, and the same folds with pseudo-segments."""
    teaching = settings.teacher
    width = len(standardise.mean)
    shape = teaching.shape(width)
    teachers = [TeacherNetwork(shape, width, classes, teaching.dropout) for _ in folds]
    for index, teacher in enumerate(teachers):
        examples = without(folds, index)
        augmenter = Augmenter(examples, standardise, settings.augmentation, rng)
        on_update = share_of(progress, "Training the teacher", index, len(folds))
        train_teacher(teacher, examples, augmenter, teaching, compute, rng, on_update)

    score = partial(score_recording, teachers, standardise)
    everything = without(folds, None)
    at_points = [
        score_recording([teacher], standardise, each.features)[0, each.point_snippets]
        for teacher, fold in zip(teachers, folds, strict=True)
        for each in fold
    ]
    truth = [_classes_at_points(each, classes) for each in everything]
    calibration = Calibration.fit(np.concatenate(at_points).ravel(), np.concatenate(truth).ravel())
    facts = TeacherFacts(
        network=shape,
        members=len(teachers),
        phase=float(np.mean(np.concatenate([each.points[:, 0] % 1 for each in everything]))),
        min_video_score=teaching.min_video_score,
        snippet_calibration=calibration,
    )

    labelled: list[list[Example]] = [[] for _ in folds]
    instance_scores, instances_right = [], []
    for index, fold in enumerate(folds):
        for example in fold:
            scores = score(example.features)
            labelled[index].append(
                with_pseudo_segments(
                    example, calibration(scores.mean(0)), facts.phase, teaching.trust
                )
            )
            instances = instances_of(facts, scores[index])
            instance_scores += [each.score for each in instances]
            instances_right += are_right(instances, labelled[index][-1].segments)
    fitted = Calibration.fit(instance_scores, instances_right)
    return teachers, facts.model_copy(update={"instance_calibration": fitted}), labelled


def _classes_at_points(example: Example, classes: int) -> np.ndarray:
    """[points, classes]. A frame with two actions has two points, and each shows both."""
    present = np.zeros((example.length, classes + 1), bool)
    present[example.point_snippets, example.points[:, 1].astype(int)] = True
    return present[example.point_snippets, :-1]

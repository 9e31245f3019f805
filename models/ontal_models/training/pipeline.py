"""From labels and features to a model: the teacher, the student, then SuppressNet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ontal_models.aapl.network import TeacherNetwork
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.evaluation.metrics import evaluate
from ontal_models.evaluation.point_metrics import evaluate_points
from ontal_models.oat.head import Head
from ontal_models.oat.network import OatNetwork
from ontal_models.oat.shape import NetworkShape
from ontal_models.registry.manifest import Manifest, Validation
from ontal_models.registry.model import Model
from ontal_models.standardisation import Standardise
from ontal_models.training.anchor_targets import fit_to_actions
from ontal_models.training.augmentation import Augmenter, fit_standardisation
from ontal_models.training.examples import Example, labels_of, make_examples
from ontal_models.training.folds import choose_groups, make_folds, without
from ontal_models.training.held_out import HeldOut, observe_fold
from ontal_models.training.learning import train_student
from ontal_models.training.optimisation import Progress, share_of
from ontal_models.training.point_stage import teach
from ontal_models.training.preparation import Job
from ontal_models.training.settings import TrainingSettings
from ontal_models.training.suppression import train_suppression
from ontal_models.training.validation import calibrate, predictions_of


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out: list[HeldOut]


def train_model(
    job: Job,
    settings: TrainingSettings,
    compute: Compute,
    progress: Progress = lambda stage, done: None,
) -> Trained:
    if job.recipe.width % settings.student.shape.projections:
        raise InputError(
            f"The paper's network needs an even feature width, not {job.recipe.width}."
        )
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    classes = job.labels.classes
    folds = _folds(job, settings.folds, rng)
    standardise = Standardise(job.recipe.width)
    fit_standardisation(standardise, without(folds, None))

    teachers: list[TeacherNetwork] = []
    teacher_facts = None
    if job.labels.points:
        teachers, teacher_facts, folds = teach(
            folds, len(classes), standardise, settings, compute, rng, progress
        )
    shape = _student_shape(without(folds, None), settings)
    student = settings.student

    members: list[OatNetwork] = []
    held_out = []
    rounds: list[int | None] = [*range(len(folds))] + ([] if student.ensemble else [None])
    for count, index in enumerate(rounds):
        examples = without(folds, index)
        network = OatNetwork(shape, job.recipe.width, len(classes), student.dropout)
        augmenter = Augmenter(examples, standardise, settings.augmentation, rng)
        on_update = share_of(progress, "Training the detector", count, len(rounds))
        train_student(network, examples, len(classes), augmenter, student, compute, rng, on_update)
        if index is not None:
            alone = Head([network], student.decoding).to(compute.device)
            held_out += observe_fold(alone, standardise, folds[index], len(classes), rng)
        members = [*members, network.cpu()] if student.ensemble else [network.cpu()]

    progress("Training SuppressNet", 0)
    head = Head(members, student.decoding).requires_grad_(False)
    train_suppression(head, held_out)
    calibrate(head, held_out, classes)
    manifest = Manifest(
        name=job.name,
        classes=tuple(classes),
        recipe=job.recipe,
        crop=job.crop,
        network=shape,
        members=len(members),
        decoding=head.decoding,
        teacher=teacher_facts,
        validation=_validate(job, head, held_out, settings.seed),
    )
    progress("Training SuppressNet", 1)
    model = Model(manifest)
    model.standardise, model.head = standardise, head.eval()
    model.teachers = torch.nn.ModuleList(teachers)
    return Trained(model, held_out)


def _folds(job: Job, count: int, rng: np.random.Generator) -> list[list[Example]]:
    groups = choose_groups(job.labels, job.groups)
    examples = make_examples(job.labels, job.recordings, groups, job.recipe.stride_seconds)
    classes = len(job.labels.classes)
    folds = make_folds(examples, classes, count, rng)
    if job.labels.points:
        # A stretch in which nothing was labelled says nothing, and least of all "no action".
        folds = [kept for fold in folds if (kept := [each for each in fold if len(each.points)])]
    if len(folds) < 2:
        raise InputError("The labelled footage is too short to hold any of it out for validation.")
    return folds


def _student_shape(examples: Sequence[Example], settings: TrainingSettings) -> NetworkShape:
    if not settings.student.fit_to_actions:
        return settings.student.shape
    segments = np.concatenate([each.segments for each in examples])
    return fit_to_actions(settings.student.shape, segments[:, 1] - segments[:, 0])


def _validate(job: Job, head: Head, held_out: Sequence[HeldOut], seed: int) -> Validation:
    labels, stride = job.labels, job.recipe.stride_seconds
    truth = labels_of((each.example for each in held_out if each.example), labels.classes, stride)
    predictions = predictions_of(head, held_out, labels.classes, stride)
    counts = Counter(each.label for each in labels.points or labels.segments)
    return Validation(
        labels="points" if labels.points else "segments",
        ap_by_class=(evaluate_points if labels.points else evaluate)(
            truth, predictions
        ).ap_by_class,
        labels_by_class={name: counts[name] for name in labels.classes},
        recordings=len(labels.videos),
        seconds=sum(job.recordings[video].duration_seconds for video in labels.videos),
        seed=seed,
    )

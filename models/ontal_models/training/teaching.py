"""Training one AAPL network on point labels."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ontal_models.aapl.losses import Prototypes, point_loss, video_loss
from ontal_models.aapl.network import TeacherNetwork
from ontal_models.aapl.pseudo_labels import spread_labels
from ontal_models.aapl.teacher import with_context
from ontal_models.devices import Compute
from ontal_models.training.augmentation import Augmenter
from ontal_models.training.examples import NO_ACTION, Example
from ontal_models.training.optimisation import optimise
from ontal_models.training.sampling import Spots
from ontal_models.training.settings import TeacherSettings

BATCH = 16


class Batch(NamedTuple):
    features: Tensor  # [excerpts, reach + snippets + reach, width]
    labels: Tensor  # [excerpts, snippets, classes]
    labelled: Tensor  # [excerpts, snippets]
    present: Tensor  # [excerpts, snippets]: False where an excerpt outlasts its recording


def train_teacher(
    network: TeacherNetwork,
    examples: Sequence[Example],
    augmenter: Augmenter,
    settings: TeacherSettings,
    compute: Compute,
    rng: np.random.Generator,
    on_update: Callable[[float], None],
) -> None:
    points = sum(len(each.points) for each in examples)
    updates = settings.optimiser.updates or int(np.clip(points / 5, 200, 600))
    length = min(settings.excerpt, int(np.percentile([each.length for each in examples], 90)))
    spots = Spots(examples, rng)
    device = compute.device
    classes = network.to(device).class_head.out_features

    def draw() -> Batch:
        excerpts = [spots.excerpt(length) for _ in range(BATCH)]
        rows = [_row(*each, length, network.shape.reach, classes, augmenter) for each in excerpts]
        return Batch(*(torch.stack(part).to(device) for part in zip(*rows, strict=True)))

    prototypes = Prototypes(_class_means(network, (draw() for _ in range(8))))

    def loss_at(update: int) -> Tensor:
        features, points, labelled, present = draw()
        autocast = compute.autocast(compute.suits(features.shape[-1]))
        labels = points
        # Early scores are too poor to spread labels by.
        if update > updates / 2:
            with torch.no_grad(), autocast:
                labels, labelled = spread_labels(
                    network.eval()(features),
                    points,
                    labelled,
                    present,
                    settings.foreground_above,
                    settings.background_below,
                )
        with autocast:
            scores = network.train()(augmenter.drop(features))
        video = video_loss(
            scores, points, present, settings.video_ratios, settings.plain_video_loss
        )
        contrast = prototypes.loss(
            scores.embeddings[labelled], labels[labelled], settings.temperature
        )
        return (
            point_loss(scores, labels, labelled)
            + settings.video_weight * video
            + settings.contrast_weight * contrast
        )

    optimise(network, loss_at, settings.optimiser, updates, on_update)


def _row(
    example: Example, first: int, length: int, reach: int, classes: int, augmenter: Augmenter
) -> Batch:
    places = example.point_snippets - first
    inside = (places >= 0) & (places < length)
    labels = np.zeros((length, classes + 1), np.float32)  # NO_ACTION lands in the last column
    labels[places[inside], example.points[inside, 1].astype(int)] = 1
    return Batch(
        augmenter.excerpt(with_context(example.features, first, first + length, reach)),
        torch.from_numpy(labels[:, :NO_ACTION]),
        torch.from_numpy(labels.any(1)),
        torch.arange(first, first + length) < example.length,
    )


@torch.no_grad()
def _class_means(network: TeacherNetwork, batches: Iterable[Batch]) -> Tensor:
    """Equation 9, over a sample of the labels."""
    pairs = [(b.labels[b.labelled], network(b.features).embeddings[b.labelled]) for b in batches]
    labels, embeddings = (torch.cat(part) for part in zip(*pairs, strict=True))
    return labels.T @ embeddings / labels.sum(0).clamp(min=1)[:, None]

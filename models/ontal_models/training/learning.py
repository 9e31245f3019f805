"""Training one OAT network on segments, true or pseudo."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ontal_models.devices import Compute
from ontal_models.oat.network import OatNetwork, Outputs
from ontal_models.training.anchor_targets import Targets, anchor_targets
from ontal_models.training.augmentation import Augmenter
from ontal_models.training.examples import Example
from ontal_models.training.optimisation import optimise
from ontal_models.training.sampling import Spots
from ontal_models.training.settings import StudentSettings
from ontal_models.training.tape import Tape

UPDATES_PER_TAPE = 25


def train_student(
    network: OatNetwork,
    examples: Sequence[Example],
    classes: int,
    augmenter: Augmenter,
    settings: StudentSettings,
    compute: Compute,
    rng: np.random.Generator,
    on_update: Callable[[float], None],
) -> None:
    device = compute.device
    shape = network.to(device).shape
    snippets = sum(each.length for each in examples)
    updates = settings.optimiser.updates or int(np.clip(snippets / 8, 300, 1000))
    spots = Spots(examples, rng)
    # The convolutions run once over an excerpt, and serve all its steps.
    span = max(32, shape.window)
    length = shape.queue_length + span - 1
    reach = shape.queue_length - shape.window
    _expect_background(network)
    tape: Tape

    def loss_at(update: int) -> Tensor:
        nonlocal tape
        if update % UPDATES_PER_TAPE == 0:
            tape = Tape.record(spots, augmenter, shape, classes, settings.distil, rng)
        firsts = torch.from_numpy(rng.integers(len(tape.features) - length, size=settings.excerpts))
        places = firsts[:, None] + torch.arange(length)
        features = tape.features.index_select(0, places.flatten()).unflatten(0, places.shape)
        with compute.autocast(compute.suits(features.shape[-1])):
            projected = network.project(augmenter.drop(features.to(device)))
        contexts = network.convolutions(augmenter.drop_projected(projected.float()))
        places = places[:, reach:]

        excerpts = torch.from_numpy(rng.integers(settings.excerpts, size=settings.steps))
        oldest = torch.from_numpy(rng.integers(span, size=settings.steps))
        windows = (excerpts * places.shape[1] + oldest)[:, None] + torch.arange(shape.window)
        newest = places.flatten()[windows[:, -1]]
        seen = contexts.flatten(0, 1).index_select(0, windows.flatten().to(device))
        segments = torch.from_numpy(tape.segments).float()
        targets = anchor_targets(shape, segments, newest + 1.0, classes)
        with compute.autocast(compute.suits(shape.width)):
            outputs = network(seen.unflatten(0, windows.shape))
        loss = _anchor_loss(
            Outputs(*(each.float() for each in outputs)),
            Targets(*(each.to(device) for each in targets)),
            tape.counts[newest].to(device),
        )
        if not shape.hindsight:
            return loss
        scored = (places[..., None] - torch.arange(shape.hindsight)).clamp(min=0)
        errors = functional.binary_cross_entropy_with_logits(
            network.score_snippets(contexts), tape.labels[scored].to(device), reduction="none"
        )
        return loss + (errors.sum(-1) * tape.counts[scored].to(device)).mean()

    optimise(network, loss_at, settings.optimiser, updates, on_update)


def _anchor_loss(outputs: Outputs, targets: Targets, counts: Tensor) -> Tensor:
    """Classification over all anchors, and L1 regression over the positive ones."""
    logits, wanted = outputs.class_logits, targets.classes
    if logits.shape[-1] > wanted.shape[-1]:
        wanted = torch.cat([wanted, ~targets.positive[..., None]], dim=-1)
        errors = -logits.log_softmax(-1) * wanted / wanted.sum(-1, keepdim=True)
    else:
        errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    positive = targets.positive & counts[:, None]
    distances = (outputs.regression - targets.regression).abs().sum(-1).where(positive, 0)
    return (errors.sum(-1) * counts[:, None]).mean() + distances.sum() / positive.sum().clamp(min=1)


def _expect_background(network: OatNetwork) -> None:
    """Start where most snippets are, so that the first updates go to something harder."""
    if network.shape.class_activation == "sigmoid":
        nn.init.constant_(network.classifier.get_parameter("2.bias"), -3)
    if network.snippet_head is not None:
        nn.init.constant_(network.snippet_head.bias, -2)

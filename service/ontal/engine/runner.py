"""Runs one batch: each backbone once, then each model version once for every round of snippets.

Features are rows of host arrays here, so a batch of any size costs one copy to the device.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from ontal.engine.models import LoadedModel
from ontal.engine.tracks import Track
from ontal.engine.work import Handover, Job, Outcome, Work
from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.video.snippets import Gap, Snippet

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Entry:
    """One piece of work in a batch. The runner fills in the rest."""

    track: Track
    work: Work
    feature: np.ndarray | None = None
    backbone_seconds: float = 0.0
    handover: Handover | None = None
    outcome: Outcome | None = None


# A stream's place in a detector's batch, and how many steps it takes there.
Seat = tuple[Entry, Outcome, int]


@torch.inference_mode()
def run_batch(batch: Sequence[Entry], checkpoint_seconds: float) -> None:
    by_backbone: dict[Backbone, list[Entry]] = defaultdict(list)
    for entry in batch:
        if not isinstance(entry.work, Job):
            continue
        if isinstance(entry.work.content, Snippet):
            assert entry.track.model.backbone
            by_backbone[entry.track.model.backbone].append(entry)
        else:
            entry.feature = entry.work.content
    for backbone, entries in by_backbone.items():
        _embed(backbone, entries)
    for entries in _rounds(batch):
        _detect(entries)
        _save(entries, checkpoint_seconds)


def _embed(backbone: Backbone, entries: Sequence[Entry]) -> None:
    """If a batch fails, try its halves: only a snippet that fails alone becomes a gap."""
    jobs = [entry.work for entry in entries if isinstance(entry.work, Job)]
    snippets = [job.content for job in jobs if isinstance(job.content, Snippet)]
    histories, started_at = [entry.track.history for entry in entries], time.monotonic()
    try:
        features = backbone.embed(histories, snippets).cpu().numpy()
    except Exception as error:
        # Retry outside this block, whose traceback keeps the failed call's tensors alive.
        reason = _describe(error, "backbone")
    else:
        seconds = time.monotonic() - started_at
        for entry, feature in zip(entries, features, strict=True):
            # A copy, since a view would keep the whole batch alive while one stream idles.
            entry.feature, entry.backbone_seconds = feature.copy(), seconds
            entry.track.model.embed_seconds = seconds / len(entries)
        return
    if len(entries) == 1:
        entries[0].work = Gap(jobs[0].start_seconds, jobs[0].end_seconds, reason)
        entries[0].track.history = ClipHistory()
    else:
        _embed(backbone, entries[: len(entries) // 2])
        _embed(backbone, entries[len(entries) // 2 :])


def _rounds(batch: Sequence[Entry]) -> Iterable[list[Entry]]:
    """Every stream's first entry, then every second one, and so on."""
    rounds: dict[int, list[Entry]] = defaultdict(list)
    seen: dict[Track, int] = {}
    for entry in batch:
        number = seen[entry.track] = seen.get(entry.track, 0) + 1
        rounds[number].append(entry)
    return rounds.values()


def _detect(entries: Sequence[Entry]) -> None:
    by_model: dict[LoadedModel, list[Seat]] = defaultdict(list)
    for entry in entries:
        try:
            outcome, steps = _prepare(entry)
        except Exception as error:
            _lose(entry, _describe(error, "detector"))
            continue
        entry.outcome = outcome
        if steps:
            by_model[entry.track.model].append((entry, outcome, steps))
    for model, seats in by_model.items():
        # Bridged gaps share batches too. Otherwise, under overload, skipping would cost more
        # than analysing, and the server would never catch up.
        while seats and _step(model, seats):
            seats = [(entry, outcome, steps - 1) for entry, outcome, steps in seats if steps > 1]


def _prepare(entry: Entry) -> tuple[Outcome, int]:
    """The outcome so far, and the detector's steps that it still needs."""
    track, work = entry.track, entry.work
    track.restore()
    if isinstance(work, Job):
        assert entry.feature is not None
        entry.handover = track.hand_over(work.start_seconds) if track.successor else None
        track.take(entry.feature, work.start_seconds)
        return Outcome(work, track.model.manifest, [], entry.backbone_seconds), 1
    if isinstance(work, Gap) and (steps := track.bridge(work)) is not None:
        return Outcome(work, track.model.manifest, []), steps
    detections = track.close(None if isinstance(work, Gap) else work.end_seconds)
    return Outcome(work, track.model.manifest, detections), 0


def _step(model: LoadedModel, seats: Sequence[Seat]) -> bool:
    started_at, tracks = time.monotonic(), [entry.track for entry, _, _ in seats]
    try:
        features = torch.from_numpy(np.array([track.feature for track in tracks], np.float32))
        steps = model.detector.step([track.slot for track in tracks], features)
    except Exception as error:
        # A step may have half advanced its slots, so it cannot be tried again.
        reason = _describe(error, "detector")
        for entry, _, _ in seats:
            _lose(entry, reason)
        return False
    seconds = time.monotonic() - started_at
    model.step_seconds = seconds / len(seats)
    for (entry, outcome, _), step in zip(seats, steps, strict=True):
        outcome.detections += step.detections
        outcome.scores, outcome.head_seconds = step.scores, seconds
        entry.track.stepped()
    return True


def _save(entries: Sequence[Entry], checkpoint_seconds: float) -> None:
    """Events are stored with the state that follows them, so a resume cannot repeat one."""
    now = time.monotonic()
    for entry in entries:
        outcome = entry.outcome
        assert outcome
        has_events = entry.handover or outcome.detections or not isinstance(outcome.work, Job)
        if has_events or entry.track.is_due(now, checkpoint_seconds):
            outcome.checkpoint = entry.track.save()


def _lose(entry: Entry, reason: str) -> None:
    work = entry.work
    if isinstance(work, Job):
        work = Gap(work.start_seconds, work.end_seconds, reason)
    detections = entry.outcome.detections if entry.outcome else []
    with suppress(Exception):  # the slot is free even so, and the run cancels what was started
        detections += entry.track.close()
    entry.outcome = Outcome(work, entry.track.model.manifest, detections, failed=True)


def _describe(error: Exception, part: str) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        log.warning("The device ran out of memory.")
        return "out of memory"
    log.error("The %s failed.", part, exc_info=error)
    return f"the {part} failed"

"""Runs one batch: each backbone once, then each model version once for every round of snippets."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import torch

from ontal.engine.models import LoadedModel
from ontal.engine.tracks import Track
from ontal.engine.work import Finish, Job, Outcome, Result, Work
from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.video.snippets import Gap, Snippet

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Entry:
    """One piece of work in a batch. The runner fills in the rest."""

    track: Track
    work: Work
    feature: torch.Tensor | None = None
    backbone_seconds: float = 0.0
    results: list[Result] = field(default_factory=list)


@torch.inference_mode()
def run_batch(batch: Sequence[Entry], checkpoint_seconds: float) -> dict[Backbone, float]:
    """Fill in each entry's results. Returns the seconds that a snippet cost on each backbone."""
    started_at = time.monotonic()
    by_backbone: dict[Backbone, list[Entry]] = defaultdict(list)
    for entry in batch:
        if not isinstance(entry.work, Job):
            continue
        if isinstance(entry.work.content, np.ndarray):
            entry.feature = torch.tensor(entry.work.content)
        else:
            assert entry.track.model.backbone
            by_backbone[entry.track.model.backbone].append(entry)
    for backbone, entries in by_backbone.items():
        _embed(backbone, entries)
    for entries in _rounds(batch):
        _detect(entries, started_at)
        for entry in entries:
            _save(entry, checkpoint_seconds)
    return {
        backbone: entries[-1].backbone_seconds / len(entries)
        for backbone, entries in by_backbone.items()
    }


def _embed(backbone: Backbone, entries: Sequence[Entry]) -> None:
    """If a batch fails, try its halves: only a snippet that fails alone becomes a gap."""
    jobs = [entry.work for entry in entries if isinstance(entry.work, Job)]
    snippets = [job.content for job in jobs if isinstance(job.content, Snippet)]
    started_at = time.monotonic()
    try:
        features = backbone.embed([entry.track.history for entry in entries], snippets)
        if features.is_cuda:
            torch.cuda.current_stream(features.device).synchronize()  # for a true timing
    except Exception as error:
        # Retry outside this block, whose traceback keeps the failed call's tensors alive.
        reason = _describe(error, "backbone")
    else:
        for entry, feature in zip(entries, features, strict=True):
            entry.feature, entry.backbone_seconds = feature, time.monotonic() - started_at
        return
    if len(entries) == 1:
        entries[0].work = Gap(jobs[0].start_seconds, jobs[0].end_seconds, reason)
        entries[0].track.history = ClipHistory()
    else:
        _embed(backbone, entries[: len(entries) // 2])
        _embed(backbone, entries[len(entries) // 2 :])


def _rounds(batch: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Every stream's first entry, then every second one, and so on."""
    rounds: dict[int, list[Entry]] = defaultdict(list)
    seen: dict[Track, int] = defaultdict(int)
    for entry in batch:
        rounds[seen[entry.track]].append(entry)
        seen[entry.track] += 1
    yield from rounds.values()


def _detect(entries: Sequence[Entry], started_at: float) -> None:
    by_model: dict[LoadedModel, list[tuple[Entry, Job, int]]] = defaultdict(list)
    for entry in entries:
        track, work = entry.track, entry.work
        try:
            track.restore()
            if isinstance(work, Gap):
                entry.results.append(track.cross(work))
            elif isinstance(work, Finish):
                detections = track.close(work.end_seconds)
                entry.results.append(Outcome(work, track.model.manifest, detections))
            else:
                if handover := track.hand_over(work.start_seconds):
                    entry.results.append(handover)
                by_model[track.model].append((entry, work, track.slot_at(work.start_seconds)))
        except Exception as error:
            _lose(entry, _describe(error, "detector"))
    for model, group in by_model.items():
        _step(model, group, started_at)


def _step(model: LoadedModel, group: Sequence[tuple[Entry, Job, int]], started_at: float) -> None:
    head_started_at = time.monotonic()
    try:
        rows = [
            entry.feature.to(model.device) for entry, _, _ in group if entry.feature is not None
        ]
        steps = model.detector.step([slot for _, _, slot in group], torch.stack(rows))
    except Exception as error:
        # A step may have half advanced its slots, so it cannot be tried again.
        reason = _describe(error, "detector")
        for entry, _, _ in group:
            _lose(entry, reason)
        return
    head_seconds = time.monotonic() - head_started_at
    for (entry, job, _), row, step in zip(group, rows, steps, strict=True):
        entry.track.stepped(row)
        timings = started_at, entry.backbone_seconds, head_seconds
        entry.results.append(Outcome(job, model.manifest, step.detections, step.scores, *timings))


def _save(entry: Entry, checkpoint_seconds: float) -> None:
    """Events are stored with the state that follows them, so a resume cannot repeat one."""
    *handovers, outcome = entry.results
    assert isinstance(outcome, Outcome)
    has_events = handovers or outcome.detections or not isinstance(outcome.work, Job)
    if has_events or entry.track.is_due(checkpoint_seconds):
        outcome.checkpoint = entry.track.save()


def _lose(entry: Entry, reason: str) -> None:
    work = entry.work
    if isinstance(work, Job):
        work = Gap(work.start_seconds, work.end_seconds, reason)
    outcome = Outcome(work, entry.track.model.manifest, failed=True)
    with suppress(Exception):  # the slot is free even so, and the run cancels what was started
        outcome.detections = entry.track.close()
    entry.results.append(outcome)


def _describe(error: Exception, part: str) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        log.warning("The device ran out of memory.")
        return "out of memory"
    log.error("The %s failed.", part, exc_info=error)
    return f"the {part} failed"

"""One training run and its figures, kept on disk so that a stopped benchmark goes on."""

import json
import re
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import torch

from benchmarks.accuracy import measures
from benchmarks.accuracy.data_sets import DATA_SETS, join, read_streams, truth_of
from benchmarks.accuracy.variants import SAMPLERS, sampled_points, settings_of
from ontal_models.backbones.reading import FeatureReader
from ontal_models.backbones.recipe import DEFAULT_BACKBONE
from ontal_models.devices import choose_device
from ontal_models.evaluation.metrics import evaluate
from ontal_models.labels.reading import read_labels
from ontal_models.training.examples import labels_of, make_examples
from ontal_models.training.pipeline import Trained, train_model
from ontal_models.training.preparation import FeatureChoice, Job, prepare_job
from ontal_models.training.validation import predictions_of


@dataclass(frozen=True)
class Run:
    data_set: str
    source: str  # features or videos
    labels: str  # a file's name
    seed: int
    variant: str | None = None  # an ablation, which never sees the test subset
    backbone: str = DEFAULT_BACKBONE
    precision: str = "auto"
    served_in: tuple[str, ...] = ()  # more precisions to test the same model in

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.]+", "-", str(astuple(self))).strip("-")


def figures_of(run: Run, data: Path, work: Path) -> dict[str, float]:
    saved = work / f"{run.name}.json"
    if not saved.exists():
        saved.write_text(json.dumps(_measure(run, data / run.data_set, work)))
    return json.loads(saved.read_text())


def _measure(run: Run, folder: Path, work: Path) -> dict[str, float]:
    torch.set_num_threads(1)  # a process for each core does better
    data_set, recordings = DATA_SETS[run.data_set], folder / run.source
    compute = choose_device(precision=run.precision)
    segments = truth_of(folder, "train")
    labels = read_labels(folder / run.labels).subset("train")
    backbone = run.backbone if run.source == "videos" else None
    choice = FeatureChoice(backbone=backbone, stride_seconds=data_set.stride_seconds)
    job = prepare_job("benchmark", recordings, labels, choice, compute, work / "features")
    job = replace(job, groups={video: facts.group for video, facts in segments.videos.items()})
    reader = FeatureReader(job.recipe, compute, work / "features")
    if run.variant in SAMPLERS:
        streams = read_streams(recordings, segments, reader)
        job = replace(
            job, labels=sampled_points(run.variant, data_set, streams, segments, run.seed)
        )

    began = time.process_time()
    trained = train_model(job, settings_of(run.variant or "default", run.seed), compute)
    figures = {"training_cpu_seconds": time.process_time() - began}
    figures["map_held_out"] = _held_out_map(trained, replace(job, labels=segments))
    if run.variant:
        return figures

    truth = truth_of(folder, "test")
    streams = read_streams(recordings, truth, reader)
    figures |= measures.on_clips(trained.model, streams, truth, compute)
    for precision in run.served_in if run.source == "videos" else ():
        other = choose_device(precision=precision)
        seen = read_streams(recordings, truth, FeatureReader(job.recipe, other, work / "features"))
        found = measures.detect(trained.model, seen, measures.EVERYTHING, other)
        figures[f"map_{precision}"] = evaluate(truth, measures.completed(found)).average_map
    joined = join(recordings, streams, truth, reader, work)
    return figures | measures.on_stream(trained.model, *joined, compute)


def _held_out_map(trained: Trained, job: Job) -> float:
    """Each fold's network on the recordings that it did not see, against their true segments."""
    classes, stride = job.labels.classes, job.recipe.stride_seconds
    whole = {e.name: e for e in make_examples(job.labels, job.recordings, job.groups, stride)}
    seen = [each.example for each in trained.held_out if each.example]
    parts = [whole[e.name.split("/")[0]].part(e.first, e.first + e.length) for e in seen]
    predictions = predictions_of(trained.model.head, trained.held_out, classes, stride)
    ends = {e.name: e.recording.duration_seconds - e.first * stride for e in parts}
    # The last snippet of a video may reach past its end, where the server would cut.
    predictions = [
        replace(p, end_seconds=min(p.end_seconds, ends[p.video_id])) for p in predictions
    ]
    return evaluate(labels_of(parts, classes, stride), predictions).average_map

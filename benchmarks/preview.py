"""Scores actions found by name, beside plain thresholding: `python -m benchmarks.preview DATA`."""

import argparse
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import torch
from torch.nn import functional

from benchmarks.accuracy.data_sets import Streams, join, read_streams, truth_of
from benchmarks.accuracy.measures import EVERYTHING, completed, detect
from ontal_models.backbones.reading import FeatureReader
from ontal_models.devices import choose_device
from ontal_models.evaluation.metrics import DEFAULT_TIOUS, evaluate
from ontal_models.evaluation.predictions import Prediction
from ontal_models.evaluation.scorecard import Scorecard
from ontal_models.labels.records import Labels
from ontal_models.oat.detections import StreamOptions
from ontal_models.prompts.head import LOGIT_SCALE
from ontal_models.prompts.model import PromptModels

PHRASES = {
    "falls": {"falling": "falling down", "lying": "lying on the floor"},
    "basketball": {"Basketball": "shooting basketball", "BasketballDunk": "dunking basketball"},
}
PLAIN_BACKGROUNDS = [
    *("walking", "standing", "sitting", "talking", "running", "waiting", "looking around"),
    *("doing nothing", "playing sports", "an empty room", "a crowd of people", "a street"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--subset", choices=["train", "test"], default="test")
    parser.add_argument(
        "--features", type=Path, default=Path("build/accuracy/features"), help="their cache"
    )
    options = parser.parse_args()

    models, compute = PromptModels(), choose_device()
    reader = FeatureReader(models.recipe, compute, options.features)
    stride = models.recipe.stride_seconds
    print(f"| {options.subset} | plain | preview | joined | delay | recall | precision |")
    print("|---" * 7 + "|")
    for name, phrases in PHRASES.items():
        folder, actions = options.data / name, list(phrases.values())
        truth = _renamed(truth_of(folder, options.subset), phrases)
        streams = read_streams(folder / "videos", truth, reader)
        whole = {video: (rows, len(rows) * stride) for video, (rows, _) in streams.items()}
        long_stream, long_truth = join(folder, whole, truth, reader, options.features)

        model = models.build(actions)
        found = completed(detect(model, streams, EVERYTHING, compute))
        joined = completed(detect(model, long_stream, EVERYTHING, compute))
        shown = completed(detect(model, streams, StreamOptions(), compute))
        plain = _plain(models, actions, streams)
        for label in (None, *actions):
            figures = [
                evaluate(*_only(label, truth, plain)).average_map,
                evaluate(*_only(label, truth, found)).average_map,
                (long := evaluate(*_only(label, long_truth, joined))).average_map,
                long.mean_delay_seconds,
                (
                    counts := Scorecard.of(*_only(label, truth, shown), DEFAULT_TIOUS, 0).counts
                ).recall,
                counts.precision,
            ]
            cells = ["" if each is None else f"{each:.1f}" for each in figures]
            print("|", " | ".join([label or f"**{name}**", *cells]), "|")


def _renamed(truth: Labels, phrases: dict[str, str]) -> Labels:
    """Classes without a phrase count as background."""
    named = [each for each in truth.segments if each.label in phrases]
    return replace(truth, segments=[replace(each, label=phrases[each.label]) for each in named])


def _only(
    label: str | None, truth: Labels, found: list[Prediction]
) -> tuple[Labels, list[Prediction]]:
    segments = [each for each in truth.segments if label in (None, each.label)]
    return replace(truth, segments=segments), [p for p in found if label in (None, p.label)]


def _plain(models: PromptModels, actions: list[str], streams: Streams) -> list[Prediction]:
    """Runs of snippets in which a softmax over the clip's similarities gives over one half."""
    phrases = models.encoder.encode(actions + PLAIN_BACKGROUNDS)
    stride, found = models.recipe.stride_seconds, []
    for video, (features, duration) in streams.items():
        clips = functional.normalize(torch.tensor(features[:, : phrases.shape[1]]), dim=1)
        chances = (LOGIT_SCALE * clips @ phrases.T).softmax(dim=1).T.numpy()
        for action, scores in zip(actions, chances, strict=False):
            start = 0
            for is_on, run in groupby(scores > 0.5):
                end = start + len(list(run))
                if is_on:
                    span = start * stride, min(end * stride, duration)
                    found.append(Prediction(video, *span, action, float(scores[start:end].mean())))
                start = end
    return found


if __name__ == "__main__":
    main()

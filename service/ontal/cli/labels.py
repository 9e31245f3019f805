"""`ontal labels`: convert label files, choose frames to label, and simulate point labels."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ontal.cli.arguments import Sampler, positive
from ontal.cli.options import with_settings
from ontal.settings import ComputeSettings
from ontal_models.errors import InputError

if TYPE_CHECKING:
    from ontal_models.labels.records import Labels

app = typer.Typer(no_args_is_help=True, help="Convert label files and choose frames to label.")

LabelsArgument = Annotated[Path, typer.Argument(help="A label file, or a folder of them.")]
IntervalOption = Annotated[
    float, typer.Option(callback=positive, help="Seconds between frames, on average.")
]
SamplerOption = Annotated[
    Sampler, typer.Option(help="clustering picks frames that look unlike each other.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For random and clustering.")]
BackboneOption = Annotated[
    str | None, typer.Option(help="What clustering sees videos through.", show_default="X-CLIP")
]
StrideOption = Annotated[
    float | None,
    typer.Option(callback=positive, help="Seconds between features; needed with .npy files."),
]


@app.command()
def convert(
    file: LabelsArgument,
    frame_rate: Annotated[
        float | None,
        typer.Option(callback=positive, help="Frames a second, for files that count in frames."),
    ] = None,
    attribute: Annotated[
        str | None, typer.Option(help="The attribute of a VIA project that holds the classes.")
    ] = None,
) -> None:
    """Print CSV, ActivityNet, THUMOS, VIA 3 or Label Studio labels as canonical CSV."""
    from ontal_models.labels.checks import past_the_end
    from ontal_models.labels.reading import read_labels

    labels = read_labels(file, frame_rate, attribute)
    if late := past_the_end(labels, labels.durations):
        typer.echo(late, err=True)
    _print(labels)


@app.command()
@with_settings
def sample(
    folder: Annotated[Path, typer.Argument(help="A folder of videos or .npy features.")],
    compute: ComputeSettings,
    interval: IntervalOption = 1.0,
    sampler: SamplerOption = "regular",
    seed: SeedOption = 0,
    backbone: BackboneOption = None,
    feature_stride: StrideOption = None,
) -> None:
    """Print the frames to label as CSV, with an empty action_label column to fill in."""
    from ontal_models.labels.records import Labels, Point
    from ontal_models.video.files import find_recordings

    sampling = _Sampling(sampler, interval, seed, backbone, feature_stride, compute)
    times = sampling.of_recordings(find_recordings(folder))
    _print(Labels.collect(Point(video, at, "") for video in times for at in times[video]))


@app.command()
@with_settings
def simulate(
    file: LabelsArgument,
    compute: ComputeSettings,
    interval: IntervalOption = 1.0,
    sampler: SamplerOption = "regular",
    subset: Annotated[str | None, typer.Option(help="Take only this subset's videos.")] = None,
    recordings: Annotated[
        Path | None,
        typer.Option(help="Videos or features: for clustering, or if the file has no durations."),
    ] = None,
    seed: SeedOption = 0,
    backbone: BackboneOption = None,
    feature_stride: StrideOption = None,
) -> None:
    """Print the point labels that sampling frames from these segments would have given."""
    from ontal_models.labels.checks import match_videos, past_the_end, some
    from ontal_models.labels.reading import read_labels
    from ontal_models.labels.simulation import points_from_segments
    from ontal_models.video.files import find_recordings

    labels = read_labels(file)
    if labels.points:
        raise InputError(f"{file} already holds points; simulating needs segments.")
    labels = labels if subset is None else labels.subset(subset)
    sampling = _Sampling(sampler, interval, seed, backbone, feature_stride, compute)
    lengthless = sorted(map(repr, labels.videos.keys() - labels.durations.keys()))
    if sampler != "clustering" and not lengthless:
        times = sampling.of_durations(labels.durations)
    elif recordings:
        found = find_recordings(recordings)
        labels = match_videos(labels, found)
        times = sampling.of_recordings({video: found[video] for video in labels.videos})
    elif lengthless:
        raise InputError(
            f"{file} has no duration for {some(lengthless)}, so give the videos as --recordings."
        )
    else:
        raise InputError("Clustering looks at the videos, so give their folder as --recordings.")
    if late := past_the_end(labels, labels.durations):
        typer.echo(late, err=True)
    _print(points_from_segments(labels, times))


@dataclass(frozen=True)
class _Sampling:
    sampler: Sampler
    interval_seconds: float
    seed: int
    backbone: str | None
    stride_seconds: float | None
    compute: ComputeSettings

    def of_durations(self, durations: Mapping[str, float]) -> dict[str, list[float]]:
        return self._choose(durations, {})

    def of_recordings(self, paths: Mapping[str, Path]) -> dict[str, list[float]]:
        from ontal_models.video.files import is_feature_file

        if self.stride_seconds is None and any(map(is_feature_file, paths.values())):
            raise InputError(
                "A .npy file does not say how far apart its rows are; give --feature-stride."
            )
        durations = {v: _duration(path, self.stride_seconds or 0) for v, path in paths.items()}
        return self._choose(durations, paths)

    def _choose(
        self, durations: Mapping[str, float], paths: Mapping[str, Path]
    ) -> dict[str, list[float]]:
        """The frames that `ontal label` would show."""
        from ontal.labelling.plan import Sampling, choose_frames

        sampling = Sampling(
            sampler=self.sampler, seed=self.seed, interval_seconds=self.interval_seconds
        )
        return choose_frames(
            sampling, durations, lambda ids: self._features([paths[i] for i in ids])
        )

    def _features(self, paths: list[Path]) -> tuple[Iterator[Any], float]:
        from ontal_models.backbones import recipe
        from ontal_models.backbones.feature_files import load_features
        from ontal_models.video.files import is_feature_file

        stride = self.stride_seconds or recipe.DEFAULT_STRIDE_SECONDS
        if all(map(is_feature_file, paths)):
            return map(load_features, paths), stride
        from ontal.cli.recordings import features_of

        resolved = recipe.resolve_recipe(self.backbone or recipe.DEFAULT_BACKBONE, stride)
        return features_of(paths, resolved, self.compute), stride


def _duration(path: Path, stride_seconds: float) -> float:
    from ontal_models.backbones.feature_files import load_features
    from ontal_models.video.demuxing import open_file
    from ontal_models.video.files import is_feature_file
    from ontal_models.video.probing import probe

    if is_feature_file(path):
        return len(load_features(path)) * stride_seconds
    with open_file(path) as video:
        return probe(video, read_to_end=True).duration_seconds or 0.0


def _print(labels: "Labels") -> None:
    from ontal_models.labels.formats import table

    text = io.StringIO()
    table.write(labels, text)
    typer.echo(text.getvalue().encode(), nl=False)  # UTF-8 whatever the locale, to be read back

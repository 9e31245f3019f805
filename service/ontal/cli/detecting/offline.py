"""Judges whole recordings with the model's teacher, which may look ahead."""

from pathlib import Path

from ontal.cli.detecting.report import Report
from ontal.cli.detecting.sources import Source
from ontal.events.checkpoints import RunState
from ontal.events.runs import Run
from ontal.ingest.requests import check_classes, check_width, crop_of, options_of
from ontal.registry import open_registry
from ontal.settings import ComputeSettings, home
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.aapl.offline import detect_offline
from ontal_models.backbones.extraction import FeatureExtractor
from ontal_models.backbones.feature_files import load_features
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.registry.sources import load_model
from ontal_models.video.files import is_feature_file


def detect_whole(
    sources: list[Source],
    reference: str,
    config: pb.StreamConfig,
    compute: ComputeSettings,
    report: Report,
) -> None:
    model = load_model(reference, open_registry())
    manifest, recipe = model.manifest, model.manifest.recipe
    check_classes(config, manifest)
    device = choose_device(compute.device, compute.precision)
    extractor = None

    def detect(source: Source) -> None:
        nonlocal extractor
        run = Run(source.stream_id, RunState(model=manifest.reference))
        if not isinstance(source.location, Path):
            raise InputError("--offline takes files, not URLs.")
        if is_feature_file(source.location):
            features = load_features(source.location)
            duration = len(features) * recipe.stride_seconds
            check_width(features.shape[1], manifest)
        else:
            crop = crop_of(config) or manifest.crop
            extractor = extractor or FeatureExtractor(recipe, device, home() / "features", crop)
            extracted = extractor.extract(source.location)
            features, duration = extracted.features, extracted.duration_seconds
            for gap in extracted.gaps:
                run.state.position_seconds = gap.start_seconds
                run.report_gap(gap.end_seconds, gap.reason)
        for detection in detect_offline(model, features, duration, options_of(config)):
            run.report_detection(detection)
        for event in run.take_events():
            own = event.label in config.class_thresholds
            report.take(source, event, 0 if own else manifest.threshold)
        report.advance(duration)

    for source in sources:
        try:
            detect(source)
        except InputError as error:
            report.fail(source, error)
        else:
            report.finish(source)

"""Judges whole recordings with the model's teacher, which may look ahead."""

from contextlib import closing
from pathlib import Path

from ontal.cli.detecting.report import Report
from ontal.cli.detecting.sources import Source
from ontal.events.checkpoints import RunState
from ontal.events.runs import Run
from ontal.ingest.requests import check_classes, crop_of, options_of
from ontal.registry import open_registry
from ontal.settings import ComputeSettings, features_folder
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.backbones.feature_cache import Extracted
from ontal_models.backbones.reading import FeatureReader
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.offline import detect_offline
from ontal_models.registry.model import Model
from ontal_models.registry.sources import load_model


def detect_whole(
    sources: list[Source],
    reference: str,
    config: pb.StreamConfig,
    compute: ComputeSettings,
    report: Report,
) -> None:
    model = load_model(reference, open_registry())
    manifest = model.manifest
    check_classes(config, manifest)
    device, crop = (
        choose_device(compute.device, compute.precision),
        crop_of(config) or manifest.crop,
    )
    # Each is needed only now, so an archive of any size stays within the cache's limit.
    reader = FeatureReader(manifest.recipe, device, features_folder(), crop, needed_seconds=0)
    files = {each: each.location for each in sources if isinstance(each.location, Path)}
    for source in (each for each in sources if each not in files):
        report.fail(source, InputError("--offline takes files, not URLs."))
    with closing(reader.read_ahead(list(files.values()))) as readings:
        for source, reading in zip(files, readings, strict=True):
            try:
                extracted = reading.result()
            except InputError as error:
                report.fail(source, error)
                continue
            for event in _events(source, extracted, model, config):
                own = event.label in config.class_thresholds
                report.take(source, event, 0 if own else manifest.threshold)
            report.advance(extracted.duration_seconds)
            report.finish(source)


def _events(
    source: Source, extracted: Extracted, model: Model, config: pb.StreamConfig
) -> list[pb.Event]:
    run = Run(source.stream_id, RunState(model=model.manifest.reference))
    for gap in extracted.gaps:
        run.state.position_seconds = gap.start_seconds
        run.report_gap(gap.end_seconds, gap.reason)
    features, seconds = extracted.features, extracted.duration_seconds
    for detection in detect_offline(model, features, seconds, options_of(config)):
        run.report_detection(detection)
    return run.take_events()

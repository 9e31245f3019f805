"""Checks what clients send, and translates between the API's messages and the library's values."""

import math
from fractions import Fraction

import numpy as np

from ontal.clips.sound_messages import read_audio_format, write_audio_format
from ontal.events.cursors import parse_cursor
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.oat.detections import StreamOptions
from ontal_models.prompts.actions import MODEL_OR_ACTIONS, check_actions
from ontal_models.registry.manifest import Manifest
from ontal_models.video.crop import Crop
from ontal_models.video.packets import AudioPacket, CodecConfig, Packet, RawFrame

MAX_ID_LENGTH = 128
MAX_CONFIG_BYTES = 64 << 10
MAX_EXTRADATA_BYTES = 1 << 20
MAX_FEATURE_VALUE = 1e9
MAX_POSITION_SECONDS = 1e9


def check_config(config: pb.StreamConfig) -> None:
    if config.ByteSize() > MAX_CONFIG_BYTES or max(len(config.model), len(config.crop)) > 256:
        raise InputError("The stream's settings are too long.")
    check_id(config.id, "stream")
    check_looking_for(config)


def check_looking_for(config: pb.StreamConfig) -> None:
    for threshold in (config.threshold, *config.class_thresholds.values()):
        if not 0 <= threshold <= 1:
            raise InputError(f"A threshold must be from 0 to 1, not {threshold:g}.")
    if config.model and config.actions:
        raise InputError(MODEL_OR_ACTIONS)
    check_actions(config.actions)
    crop_of(config)


def check_id(id: str, of: str) -> None:
    if not (0 < len(id) <= MAX_ID_LENGTH and id.isprintable()):
        raise InputError(f"A {of} id must be 1 to {MAX_ID_LENGTH} printable characters.")


def check_classes(config: pb.StreamConfig, model: Manifest) -> None:
    if unknown := sorted({*config.classes, *config.class_thresholds} - set(model.classes)):
        raise InputError(
            f"{model.reference} has no class {unknown[0][:100]!r}; "
            f"it has {', '.join(model.classes)}."
        )


def check_width(width: int, model: Manifest) -> None:
    if width != model.recipe.width:
        raise InputError(
            f"{model.reference} takes features of width {model.recipe.width}, not {width}."
        )


def check_resume(point: pb.ResumePoint) -> None:
    check_id(point.run, "run")
    if point.cursor:
        parse_cursor(point.cursor)
    in_range = 0 <= point.position_seconds <= MAX_POSITION_SECONDS and point.sequence < 2**62
    if not (in_range and math.isfinite(point.source_seconds)):
        raise InputError("The resume point is not one that a server gave.")


def crop_of(config: pb.StreamConfig) -> Crop | None:
    return Crop.parse(config.crop) if config.crop else None


def options_of(config: pb.StreamConfig) -> StreamOptions:
    return StreamOptions(
        threshold=config.threshold if config.HasField("threshold") else None,
        class_thresholds=dict(config.class_thresholds),
        classes=frozenset(config.classes) or None,
        early=config.early,
    )


def read_features(message: pb.Features, model: Manifest) -> np.ndarray:
    width, values = model.recipe.width, message.values
    check_width(message.width, model)
    if len(values) % (4 * width):
        raise InputError(f"{len(values)} bytes are not whole rows of {width} 32-bit floats.")
    rows = np.frombuffer(values, "<f4").reshape(-1, width)
    if values and not np.abs(rows).max() <= MAX_FEATURE_VALUE:
        raise InputError(f"The features hold NaN, infinity or a value over {MAX_FEATURE_VALUE:g}.")
    return rows


def read_format(message: pb.VideoFormat) -> CodecConfig:
    base, aspect = message.time_base, message.sample_aspect_ratio
    if base.denominator <= 0:
        raise InputError("The video format needs a time base with a positive denominator.")
    if message.rotation_degrees not in (0, 90, 180, 270):
        raise InputError(f"A rotation must be 0, 90, 180 or 270, not {message.rotation_degrees}.")
    if message.color_space > 255 or message.color_range > 2:
        raise InputError("The video format's colour space or range is not a known one.")
    if message.ByteSize() > MAX_EXTRADATA_BYTES or len(message.codec + message.pixel_format) > 64:
        raise InputError("The video format is too long.")
    square = min(aspect.numerator, aspect.denominator) <= 0
    return CodecConfig(
        codec=message.codec,
        time_base=Fraction(base.numerator, base.denominator),
        extradata=message.extradata,
        width=message.width,
        height=message.height,
        sample_aspect_ratio=Fraction(1)
        if square
        else Fraction(aspect.numerator, aspect.denominator),
        rotation_degrees=message.rotation_degrees,
        mirrored=message.mirrored,
        pixel_format=message.pixel_format,
        color_space=message.color_space if message.HasField("color_space") else 2,
        color_range=message.color_range,
        codec_tag=message.codec_tag,
        bits_per_coded_sample=message.bits_per_coded_sample,
        audio=read_audio_format(message.audio) if message.HasField("audio") else None,
    )


def write_format(config: CodecConfig) -> pb.VideoFormat:
    fields = {
        name: pb.Fraction(numerator=value.numerator, denominator=value.denominator)
        if isinstance(value, Fraction)
        else value
        for name, value in vars(config).items()
    }
    return pb.VideoFormat(**fields | {"audio": write_audio_format(config.audio)})  # type: ignore[arg-type]


def read_packet(message: pb.Packet) -> Packet:
    return Packet(
        data=message.data,
        pts=message.pts if message.HasField("pts") else None,
        dts=message.dts if message.HasField("dts") else None,
        duration=max(0, message.duration),
        keyframe=message.keyframe,
        discard=message.discard,
        corrupt=message.corrupt,
        new_extradata=message.new_extradata,
        audio=tuple(AudioPacket(each.data, each.pts) for each in message.audio),
        stated_seconds=min(max(0.0, message.stated_seconds), 1e9),
    )


def write_packet(packet: Packet) -> pb.Packet:
    fields = {name: getattr(packet, name) for name in packet.__slots__}
    fields["audio"] = [each._asdict() for each in packet.audio]
    return pb.Packet(**fields)


def read_frame(message: pb.Frame) -> RawFrame:
    return RawFrame(
        message.data,
        message.width,
        message.height,
        message.pixel_format,
        message.source_seconds,
    )

"""Projects saved by the VGG Image Annotator 3, also by the variant that AAPL's authors made."""

import logging
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from ontal_models.errors import InputError
from ontal_models.labels.checks import distinct_video_ids, some
from ontal_models.labels.documents import validated
from ontal_models.labels.records import BACKGROUND, Point, Record, Segment, Video
from ontal_models.labels.values import Name, Seconds, parse_name

_logger = logging.getLogger(__name__)

_CHECKBOX = 2
_DEFAULT_ROW = "_DEFAULT"  # the timeline row that VIA starts with


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Attribute(_Part):
    aname: str
    type: int = 1
    options: dict[str, str] = {}


class _File(_Part):
    fname: Name


class _View(_Part):
    fid_list: list[str] = Field(min_length=1, max_length=1)


class _Region(_Part):
    vid: str
    z: list[Seconds] = Field(max_length=2)
    xy: list[Any] = []
    av: dict[str, str] = {}


class _Project(_Part):
    attribute: dict[str, _Attribute]
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Region]


_PROJECT = TypeAdapter(_Project)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and document.keys() >= {"metadata", "view"}


def read(document: dict[str, Any], source: str, attribute_name: str | None) -> Iterator[Record]:
    project = validated(_PROJECT, document, source)
    ids = distinct_video_ids({key: file.fname for key, file in project.file.items()}, source)
    videos = {key: ids.get(view.fid_list[0]) for key, view in project.view.items()}
    regions = {
        key: region for key, region in project.metadata.items() if region.z and not region.xy
    }
    if others := len(project.metadata) - len(regions):
        _logger.warning(f"{source}: left out {others} boxes, shapes or notes on a whole file.")
    attribute_id = _class_attribute(project, list(regions.values()), attribute_name, source)

    yield from (Video(video_id, origin=source) for video_id in ids.values())
    for key, region in sorted(regions.items(), key=lambda item: item[1].z):
        origin = f"{source} region {key!r}"
        if (video_id := videos.get(region.vid)) is None:
            raise InputError(f"{origin} belongs to a video that is not in the project.")
        try:
            labels = _labels(project.attribute.get(attribute_id), region.av.get(attribute_id, ""))
        except ValueError as error:
            raise InputError(f"{origin}: {error}.") from None
        if region.z[0] == region.z[-1]:
            # AAPL's variant has no background class: a frame with no class ticked shows no action.
            for label in [name for name in labels if name != _DEFAULT_ROW] or [BACKGROUND]:
                yield Point(video_id, region.z[0], label, origin)
        elif labels:
            yield from (
                Segment(video_id, region.z[0], region.z[1], name, origin) for name in labels
            )
        else:
            raise InputError(f"{origin}, at {region.z[0]:g} s of {video_id!r}, has no class.")

    marked = {videos[region.vid] for region in regions.values()}
    bare = [repr(video_id) for video_id in ids.values() if video_id not in marked]
    if bare and any(region.z[0] != region.z[-1] for region in regions.values()):
        _logger.warning(
            f"{source}: videos with no segment count as holding no action: {some(bare)}."
        )


def _class_attribute(
    project: _Project, regions: list[_Region], name: str | None, source: str
) -> str:
    """The id of the attribute whose values are the classes."""
    values = {(key, value) for region in regions for key, value in region.av.items() if value}
    used = {key for key, value in values if value != _DEFAULT_ROW} or {key for key, _ in values}
    names = {key: project.attribute[key].aname for key in sorted(used) if key in project.attribute}
    chosen = [key for key in names if name in (None, names[key])]
    if len(chosen) > 1 or (name is not None and not chosen):
        raise InputError(
            f"{source} uses the attributes {', '.join(map(repr, names.values()))}; run "
            "`ontal labels convert` on it with --attribute and the one that holds the classes."
        )
    return chosen[0] if chosen else min(used, default="")


def _labels(attribute: _Attribute | None, value: str) -> list[str]:
    if not value:
        return []
    if attribute is None or not attribute.options:
        return [parse_name(value)]
    options = value.split(",") if attribute.type == _CHECKBOX else [value]
    # A timeline row's name is stored as it is, whatever the attribute's type.
    return [parse_name(attribute.options.get(key.strip(), key)) for key in options if key]

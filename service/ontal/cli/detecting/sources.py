"""The files, folders and URLs on the command line, as requests to push."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ontal.ingest.requests import MAX_ID_LENGTH, write_format, write_packet
from ontal_client import inputs
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.backbones.feature_files import load_features
from ontal_models.errors import InputError
from ontal_models.video.demuxing import Demuxer, open_file, open_url
from ontal_models.video.files import find_recordings, is_feature_file
from ontal_models.video.urls import is_url, redact

URL_TIMEOUT_SECONDS = 15.0
FEATURE_ROWS = 64


@dataclass(frozen=True)
class Source:
    id: str
    location: Path | str  # a string is a URL

    def __str__(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else self.id

    @property
    def stream_id(self) -> str:
        return "".join(c if c.isprintable() else "?" for c in self.id)[-MAX_ID_LENGTH:]

    def open(self, real_speed: bool, audio: bool = False) -> tuple[Iterator[pb.PushRequest], bool]:
        """The requests, and whether they are live."""
        if isinstance(self.location, str):
            demuxer = open_url(self.location, URL_TIMEOUT_SECONDS, audio=audio)
        elif not is_feature_file(self.location):
            demuxer = open_file(self.location, audio=audio)
        elif real_speed:
            raise InputError(f"{self.location} holds features; --real-speed is for videos.")
        else:
            rows = load_features(self.location)
            chunks = (rows[at : at + FEATURE_ROWS] for at in range(0, len(rows), FEATURE_ROWS))
            return (
                pb.PushRequest(
                    features=pb.Features(values=chunk.astype("<f4").tobytes(), width=rows.shape[1])
                )
                for chunk in chunks
            ), False
        is_camera = isinstance(self.location, str) and demuxer.duration_seconds is None
        format, live = write_format(demuxer.config), is_camera or real_speed
        packets = _read_and_close(demuxer)
        if real_speed and not is_camera:
            packets = inputs.at_real_speed(format, packets)
        return inputs.packets(format, packets, live=live), live


def _read_and_close(demuxer: Demuxer) -> Iterator[pb.Packet]:
    with demuxer:
        yield from map(write_packet, demuxer.packets())


def find_sources(arguments: list[str]) -> list[Source]:
    found: dict[str, Source] = {}
    for number, argument in enumerate(arguments, 1):
        path = Path(argument)
        if is_url(argument):
            id = redact(argument)  # two cameras may differ only in what is hidden
            sources = [Source(f"{id} ({number})" if id in found else id, argument)]
        elif path.is_dir():
            sources = [Source(id, file) for id, file in find_recordings(path).items()]
        elif path.exists():
            sources = [Source(path.stem, path)]
        else:
            raise InputError(f"{path} does not exist.")
        for source in sources:
            if (other := found.setdefault(source.id, source)) != source:
                raise InputError(f"{other} and {source} have the same video id, {source.id!r}.")
    return list(found.values())

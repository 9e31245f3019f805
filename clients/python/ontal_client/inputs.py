"""What can be pushed. Each function yields the requests that `Client.push` sends."""

import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ontal_client.v1 import ontal_pb2 as pb

CHUNK_BYTES = 256 * 1024
CHUNK_PACKETS = 32


def packets(
    format: pb.VideoFormat, source: Iterable[pb.Packet], *, live: bool = False
) -> Iterator[pb.PushRequest]:
    """Demuxed video. Live packets leave one by one; a file's are grouped, which is faster."""
    yield pb.PushRequest(format=format)
    group: list[pb.Packet] = []
    size = 0
    for packet in source:
        group.append(packet)
        size += len(packet.data)
        if live or size >= CHUNK_BYTES or len(group) == CHUNK_PACKETS:
            yield pb.PushRequest(packets=pb.Packets(packets=group))
            group, size = [], 0
    if group:
        yield pb.PushRequest(packets=pb.Packets(packets=group))


def container(chunks: Iterable[bytes]) -> Iterator[pb.PushRequest]:
    """The bytes of a container that needs no seeking: MPEG-TS, Matroska, FLV, fragmented MP4."""
    for chunk in chunks:
        for start in range(0, len(chunk), CHUNK_BYTES):
            yield pb.PushRequest(container=chunk[start : start + CHUNK_BYTES])


def frames(
    pictures: Iterable[tuple[float, Any]], pixel_format: str = "rgb24"
) -> Iterator[pb.PushRequest]:
    """Pairs of seconds and a uint8 array, [height, width, 3]. OpenCV's arrays are "bgr24"."""
    for seconds, picture in pictures:
        view = memoryview(picture)
        if view.format != "B" or view.shape is None or view.ndim not in (2, 3):
            raise ValueError("A frame must be a uint8 array of shape [height, width, channels].")
        frame = pb.Frame(
            data=view.tobytes(),
            height=view.shape[0],
            width=view.shape[1],
            pixel_format=pixel_format,
            source_seconds=seconds,
        )
        yield pb.PushRequest(frame=frame)


def features(rows: Iterable[Sequence[float]]) -> Iterator[pb.PushRequest]:
    """A row of numbers for each snippet, such as the rows of a two-dimensional array."""
    for row in rows:
        values = struct.pack(f"<{len(row)}f", *row)
        yield pb.PushRequest(features=pb.Features(values=values, width=len(row)))


def at_real_speed(format: pb.VideoFormat, source: Iterable[pb.Packet]) -> Iterator[pb.Packet]:
    """Hold each packet of a recording until a camera would have sent it."""
    tick_seconds = format.time_base.numerator / format.time_base.denominator
    due, latest = time.monotonic(), None
    for packet in source:
        if not packet.HasField("pts"):
            due += packet.duration * tick_seconds
        elif latest is None or abs(packet.pts - latest) * tick_seconds > 10:  # the clock jumped
            latest = packet.pts
        elif packet.pts > latest:
            due += (packet.pts - latest) * tick_seconds
            latest = packet.pts
        time.sleep(max(0, due - time.monotonic()))
        yield packet

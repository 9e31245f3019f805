"""What a stream sends: a loop of messages that are made beforehand, each due at its own time."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np

from ontal_client import features, frames, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.video.decoding import DamagedVideo, Decoder
from ontal_models.video.demuxing import open_file
from ontal_models.video.sampler import TOLERANCE_SECONDS

LOOP_BYTES = 64 << 20  # each sending process holds a copy
FEATURE_ROWS, FEATURE_HOLDS = 240, 6


@dataclass(frozen=True)
class Feed:
    """Messages are numbered from a stream's first, through every turn of the loop."""

    description: str
    messages: list[pb.PushRequest]
    times: list[float]  # when each is due within a turn, which is when a frame is shown
    period: float
    format: pb.VideoFormat | None = None
    # B-frames are sent out of order: for each frame as shown, the message that carries it.
    carriers: list[int] = field(default_factory=list)
    lookahead: int = 0  # the further frames that a server needs before it can use one

    @property
    def rate(self) -> float:
        return len(self.messages) / self.period

    def due(self, number: int) -> float:
        turn, place = divmod(number, len(self.messages))
        return turn * self.period + self.times[place]

    def message(self, number: int) -> pb.PushRequest:
        turn, place = divmod(number, len(self.messages))
        if self.messages[place].HasField("features"):
            return self.messages[place]
        message = pb.PushRequest()
        message.CopyFrom(self.messages[place])
        if self.format is None:
            message.frame.source_seconds = self.due(number)
        else:
            [packet] = message.packets.packets
            packet.pts += turn * round(self.period / _tick_seconds(self.format))
        return message

    def last_sampled(self, end_seconds: float) -> tuple[int, int]:
        """The message with a snippet's last sampled frame, and the one that lets it be used."""
        turn, within = divmod(end_seconds - TOLERANCE_SECONDS, self.period)
        first, place = int(turn) * len(self.messages), bisect_right(self.times, within) - 1
        carrier = self.carriers[place] if self.carriers else place
        return first + carrier, first + place + self.lookahead


def video_feed(path: Path) -> Feed:
    """The file's start, from its first keyframe."""
    format, packets = _read_packets(path)
    ticks = sorted(packet.pts for packet in packets)
    tick_seconds = _tick_seconds(format)
    period = (ticks[-1] + round(ticks[-1] / (len(ticks) - 1))) * tick_seconds
    carriers = sorted(range(len(packets)), key=lambda number: packets[number].pts)
    megabits = sum(len(packet.data) for packet in packets) * 8e-6 / period
    return Feed(
        f"{format.width}x{format.height} {format.codec} video at {len(packets) / period:.3g} "
        f"frames/s and {megabits:.2g} Mbit/s",
        [pb.PushRequest(packets=pb.Packets(packets=[packet])) for packet in packets],
        [tick * tick_seconds for tick in ticks],
        period,
        format,
        carriers,
        lookahead=max(sent - shown for shown, sent in enumerate(carriers)),
    )


def frame_feed(path: Path) -> Feed:
    rate, pictures = video_feed(path).rate, []
    with open_file(path) as demuxer, _reading(path):
        decoder = Decoder(demuxer.config)
        for frame in (frame for packet in demuxer.packets() for frame in decoder.decode(packet)):
            pictures.append(frame.to_ndarray(format="rgb24"))
            if len(pictures) * pictures[0].nbytes >= LOOP_BYTES:
                break
    if not pictures:
        raise InputError(f"{path} has no frame that can be decoded.")
    height, width, _ = pictures[0].shape
    times = [number / rate for number in range(len(pictures))]
    return Feed(
        f"{width}x{height} RGB frames at {rate:.3g} a second",
        list(frames(zip(times, pictures, strict=True))),
        times,
        len(pictures) / rate,
        lookahead=1,  # a raw frame has no duration, so only the next one shows that it was the last
    )


def feature_feed(width: int, stride_seconds: float) -> Feed:
    """Random rows that change every few snippets, as a scene's do."""
    rows = np.random.default_rng(0).normal(size=(FEATURE_ROWS // FEATURE_HOLDS, width))
    return Feed(
        f"features of width {width} at {1 / stride_seconds:.3g} a second",
        [message for message in features(rows.tolist()) for _ in range(FEATURE_HOLDS)],
        [(number + 1) * stride_seconds - 2 * TOLERANCE_SECONDS for number in range(FEATURE_ROWS)],
        FEATURE_ROWS * stride_seconds,
    )


def _read_packets(path: Path) -> tuple[pb.VideoFormat, list[pb.Packet]]:
    """With presentation times that count from zero, and no decoding times."""
    packets: list[pb.Packet] = []
    zero, size = None, 0
    with _reading(path):
        requests = video(path, audio=False)
        format = next(requests).format
        for packet in (packet for request in requests for packet in request.packets.packets):
            if not packet.data:  # marks the end of a file that is cut short
                continue
            if not packet.HasField("pts"):
                raise InputError(f"{path} has no timestamps to pace it by; try an MP4 file.")
            if packet.keyframe and size >= LOOP_BYTES:
                break
            if packet.keyframe and zero is None:
                zero = packet.pts
            if zero is not None and packet.pts >= zero:
                packet.pts, packet.discard, size = packet.pts - zero, False, size + len(packet.data)
                packet.ClearField("dts")
                packets.append(packet)
    if not any(packet.pts for packet in packets):
        raise InputError(f"{path} is too short to loop: it needs a keyframe and one more frame.")
    return format, packets


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (av.FFmpegError, DamagedVideo):
        raise InputError(f"{path} is damaged.") from None
    except ValueError as error:
        raise InputError(str(error)) from None


def _tick_seconds(format: pb.VideoFormat) -> float:
    return format.time_base.numerator / format.time_base.denominator

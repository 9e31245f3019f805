"""The input that a push has sent, kept until the server's checkpoint has passed it."""

from collections import deque
from dataclasses import dataclass

from ontal_client.v1 import ontal_pb2 as pb

# Beyond this the oldest video goes, and a resume that needs it has a gap.
MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class _Sent:
    request: pb.PushRequest
    size: int
    seconds: tuple[float, float] | None = None  # the lowest and highest timestamp
    keyframe_seconds: float | None = None


class Backlog:
    def __init__(self, position_seconds: float) -> None:
        self.can_resume = True  # not with input that has no timestamps to place it by
        self._sent: deque[_Sent] = deque()
        self._bytes = 0
        self._format: pb.PushRequest | None = None  # as of the oldest request that is kept
        self._tick_seconds = 0.0
        self._position_seconds = position_seconds
        self._surplus_rows = 0  # of features that the server has had already

    def add(self, request: pb.PushRequest) -> pb.PushRequest:
        """Returns what is to be sent of it."""
        if request.HasField("features") and self._surplus_rows > 0:
            request = self._without_surplus(request)
        sent = self._describe(request)
        if self.can_resume:
            self._sent.append(sent)
            self._bytes += sent.size
        while self._bytes > MAX_BYTES or (self._sent and not self.can_resume):
            if self._drop_oldest().HasField("features"):
                self.can_resume = False
        return request

    def requests(self) -> list[pb.PushRequest]:
        return ([self._format] if self._format else []) + [sent.request for sent in self._sent]

    def acknowledge(self, point: pb.ResumePoint, stride_seconds: float) -> None:
        if point.HasField("source_seconds"):
            for _ in range(self._first_needed(point.source_seconds, point.lead_seconds)):
                self._drop_oldest()
            return
        rows = round((point.position_seconds - self._position_seconds) / stride_seconds)
        self._surplus_rows += max(0, rows)
        self._position_seconds = point.position_seconds
        while self._surplus_rows and self._sent and self._sent[0].request.HasField("features"):
            rest = self._without_surplus(self._drop_oldest())
            if rest.features.values:
                self._sent.appendleft(self._describe(rest))
                self._bytes += self._sent[0].size

    def _first_needed(self, source_seconds: float, lead_seconds: float) -> int:
        """The last keyframe before the lead, or the first one after a clock that jumped back."""
        target, first, first_seconds = source_seconds - lead_seconds, 0, None
        for index, sent in enumerate(self._sent):
            if (keyframe := sent.keyframe_seconds) is not None and (
                first_seconds is None
                or keyframe <= target
                or keyframe <= source_seconds < first_seconds
            ):
                first, first_seconds = index, keyframe
            if sent.seconds and sent.seconds[0] <= source_seconds and sent.seconds[1] >= target:
                break
        return first

    def _drop_oldest(self) -> pb.PushRequest:
        sent = self._sent.popleft()
        self._bytes -= sent.size
        if sent.request.HasField("format"):
            self._format = pb.PushRequest(format=sent.request.format)
        for packet in sent.request.packets.packets:
            if packet.new_extradata and self._format:
                self._format = pb.PushRequest(format=self._format.format)
                self._format.format.extradata = packet.new_extradata
        return sent.request

    def _without_surplus(self, request: pb.PushRequest) -> pb.PushRequest:
        values, width = request.features.values, request.features.width
        rows = min(self._surplus_rows, len(values) // (4 * width or 1))
        self._surplus_rows -= rows
        return pb.PushRequest(features=pb.Features(values=values[4 * width * rows :], width=width))

    def _describe(self, request: pb.PushRequest) -> _Sent:
        size, times, keyframe = request.ByteSize(), [], None
        if request.HasField("format"):
            base = request.format.time_base
            self._tick_seconds = base.numerator / (base.denominator or 1)
        elif request.HasField("frame"):
            times = [keyframe := request.frame.source_seconds]
        elif request.HasField("container"):
            self.can_resume = False
        for packet in request.packets.packets:
            if packet.HasField("pts") or packet.HasField("dts"):
                ticks = packet.pts if packet.HasField("pts") else packet.dts
                times.append(ticks * self._tick_seconds)
                if packet.keyframe and keyframe is None:
                    keyframe = times[-1]
            elif packet.keyframe:
                self.can_resume = False
        return _Sent(request, size, (min(times), max(times)) if times else None, keyframe)

"""The latest packets of one source, in whole groups of pictures."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import takewhile

from ontal.clips.footage import Footage, TimedPicture, TimedSound
from ontal_models.video.clock import WRAP_SECONDS, StreamClock
from ontal_models.video.packets import CodecConfig, Packet, timestamp

# What Python spends on a packet beside its bytes, so that tiny packets cannot escape the limit.
PACKET_OVERHEAD_BYTES = 300
# Sound further than this from its pictures is on the other side of a jump in the clock.
MAX_SOUND_DISTANCE_SECONDS = 10.0
MAX_SHIFT_CHANGE_SECONDS = 2.0


@dataclass
class Group(Footage):
    """From one keyframe to the next."""

    source_offset: float = 0.0  # how far the source's clock is ahead of the ring's
    size: int = 0


class Ring:
    """It is fed before the decoder, so it also holds video that overload made the decoder skip.

    It keeps time with the decoder's kind of clock. What small differences remain, `align` removes.
    """

    def __init__(
        self, max_bytes: float, live: bool, start_seconds: float, source_seconds: float | None
    ) -> None:
        self.groups: deque[Group] = deque()
        self.size = 0
        self.whole_until = self.sound_until = float("-inf")  # nothing earlier is still to come
        self._max_bytes = max_bytes
        self._start_seconds = start_seconds
        self._clock = StreamClock(live, source_seconds, start_seconds)
        self._shift = 0.0
        self._config: CodecConfig | None = None
        self._needs_keyframe = True
        self._hidden: list[Packet] = []

    @property
    def has_sound(self) -> bool:
        return bool(self._config and self._config.audio)

    @property
    def end_seconds(self) -> float:
        return self._latest_seconds + self._clock.frame_seconds

    @property
    def _latest_seconds(self) -> float:
        return self._start_seconds + self._clock.seconds

    def configure(self, config: CodecConfig) -> None:
        if config != self._config:
            self._config, self._needs_keyframe = config, True

    def add(self, packet: Packet) -> None:
        if self._config is None:
            return
        if packet.new_extradata:
            self.configure(replace(self._config, extradata=packet.new_extradata))
        if packet.data and not self._clock.started:
            if not (packet.keyframe or self._hidden):
                return
            if packet.discard:  # by an edit list; the clock starts with the first picture shown
                self.size += len(packet.data) + PACKET_OVERHEAD_BYTES
                self._hidden += [packet] if self.size <= self._max_bytes else []
                return
        if packet.data:
            self._advance(packet)
        if self._hidden and self._clock.started:
            self.size = 0
            for hidden in self._hidden:
                self._keep(hidden)
            self._hidden = []
        self._keep(packet)
        while self.size > self._max_bytes and self.groups:
            self._drop_oldest()

    def forget_before(self, seconds: float) -> None:
        while len(self.groups) > 1 and self.groups[1].start_seconds <= seconds:
            self._drop_oldest()

    def clear(self) -> None:
        while self.groups:
            self._drop_oldest()

    def align(self, seconds: float, source_seconds: float | None) -> float:
        """What to add to stream time to get the ring's, given one moment on the source's clock."""
        if source_seconds is not None and self.groups:
            shifts = {source_seconds - group.source_offset - seconds for group in self.groups}
            shift = min(shifts, key=lambda each: abs(each - self._shift))
            if abs(shift - self._shift) < MAX_SHIFT_CHANGE_SECONDS:
                self._shift = shift
        return self._shift

    def take(self, start: float, end: float, action_end: float) -> list[Footage]:
        """The groups that show `start` to `end`. An MP4 has one format: that of the action."""
        groups = [group for group in self.groups if group.start_seconds < end]
        first = max((i for i, each in enumerate(groups) if each.start_seconds <= start), default=0)
        if not groups:
            return []
        main = max((i for i, g in enumerate(groups) if g.start_seconds < action_end), default=0)
        main, config = max(main, first), groups[max(main, first)].config
        before = list(takewhile(lambda g: g.config == config, reversed(groups[first:main])))
        after = list(takewhile(lambda g: g.config == config, groups[main:]))
        # Copies, since the newest group still grows. Sound may arrive before or after its pictures.
        taken = [Footage(config, list(group.pictures)) for group in before[::-1] + after]
        reach = MAX_SOUND_DISTANCE_SECONDS
        for index, group in enumerate(self.groups):
            until = self.groups[index + 1].start_seconds if group is not self.groups[-1] else end
            if until > start - reach and group.start_seconds < end + reach:
                taken[0].sound += group.sound if group.config.audio == config.audio else []
        return taken

    def _advance(self, packet: Packet) -> None:
        assert self._config
        clock, base = self._clock, self._config.time_base
        started, before = clock.started, self._latest_seconds
        clock.pass_over(timestamp(packet), packet.duration, base)
        if started and self._latest_seconds > before:
            # B-frames follow the later picture that they refer to, and precede the next such one.
            self.whole_until = before

    def _keep(self, packet: Packet) -> None:
        config, clock = self._config, self._clock
        assert config
        if packet.data and packet.keyframe:
            offset = clock.source_seconds - self._latest_seconds
            self.groups.append(Group(config, source_offset=offset))
            self._needs_keyframe = False
        if self._needs_keyframe:
            return
        group, size = self.groups[-1], 0
        if packet.data:
            ticks = timestamp(packet)
            behind = 0.0 if ticks is None else self._distance(ticks * float(config.time_base))
            bare = replace(packet, audio=()) if packet.audio else packet
            group.pictures.append(TimedPicture(self._latest_seconds + behind, bare))
            size += len(packet.data) + PACKET_OVERHEAD_BYTES
        for data, ticks in packet.audio if config.audio else ():
            assert config.audio
            distance = self._distance(ticks * float(config.audio.time_base))
            if abs(distance) <= MAX_SOUND_DISTANCE_SECONDS:
                self.sound_until = self._latest_seconds + distance
                group.sound.append(TimedSound(self.sound_until, data))
                size += len(data) + PACKET_OVERHEAD_BYTES
        group.size += size
        self.size += size

    def _distance(self, source_seconds: float) -> float:
        """From the latest picture."""
        distance = source_seconds - self._clock.source_seconds
        return distance - round(distance / WRAP_SECONDS) * WRAP_SECONDS

    def _drop_oldest(self) -> None:
        self.size -= self.groups.popleft().size
        self._needs_keyframe = self._needs_keyframe or not self.groups

"""Notices a recording that ends before its header says it does."""

import av

# Other formats state no length, or FFmpeg works it out from the bytes that are there.
FORMATS_WITH_LENGTH = {"mov", "matroska", "flv", "avi"}
TOLERANCE_SECONDS = 0.5
CUT_SHORT = "the file is cut short"


class LengthCheck:
    def __init__(self, container: av.container.InputContainer, track: av.VideoStream) -> None:
        format, ticks = container.format.name.split(",")[0], track.duration
        if format == "avi":  # FFmpeg shortens the duration to fit the file, but not the count
            ticks = track.frames
        self.stated_seconds = 0.0
        self._reached = self._longest_step = 0.0
        self._started = False
        #: A length stated for the whole file may be that of its sound, so those packets count too.
        self.tracks: list[av.stream.Stream] = []
        if format in FORMATS_WITH_LENGTH and ticks and track.time_base:
            self.stated_seconds, self.tracks = float(ticks * track.time_base), [track]
        elif format in FORMATS_WITH_LENGTH and container.duration:
            self.stated_seconds, self.tracks = (
                container.duration / av.time_base,
                list(container.streams),
            )

    def see(self, packet: av.Packet) -> None:
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is not None and packet.stream in self.tracks:
            end = (ticks + (packet.duration or 0)) * float(packet.time_base)
            if self._started and not packet.duration:  # the last frame may last as long
                self._longest_step = max(self._longest_step, end - self._reached)
            self._reached, self._started = max(self._reached, end), True

    def problem(self, name: str) -> str | None:
        if self.stated_seconds - self._reached <= TOLERANCE_SECONDS + self._longest_step:
            return None
        return (
            f"{name} is cut short: it ends at {self._reached:.1f} s "
            f"of the {self.stated_seconds:.1f} s that it states."
        )

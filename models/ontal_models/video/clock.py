"""Stream time: smooth and never going back, whatever the source's timestamps do."""

from fractions import Fraction

from ontal_models.video.limits import MAX_FRAME_RATE, LimitExceeded

# A smaller step back is jitter or a correction, which the source's clock will make up.
MAX_STEP_BACK_SECONDS = 1.0
# A longer step forward is the clock being set, not time passing. A live source that really
# paused for this long would have timed out; a recording may pause while nothing moves.
MAX_LIVE_STEP_SECONDS = 10.0
MAX_RECORDED_STEP_SECONDS = 600.0
# RTP counts in 32 bits and MPEG-TS in 33, so both wrap by a multiple of this.
WRAP_TICKS = 1 << 32
FRAMES_IN_RATE_CHECK = 1000


class StreamClock:
    """Turns timestamps, in the order of presentation, into seconds since the first."""

    def __init__(self, live: bool = False) -> None:
        self.seconds = 0.0
        self.source_seconds = 0.0  # what the source's own clock said at `seconds`
        self.frame_seconds = 1 / 25  # the latest ordinary step; FFmpeg's guess until there is one
        self.started = False
        self._max_step = MAX_LIVE_STEP_SECONDS if live else MAX_RECORDED_STEP_SECONDS
        self._tick_seconds = 0.0
        self._ticks: int | None = None  # the timestamp that corresponds to `seconds`
        self._frames = 0
        self._rate_checked_at = 0.0

    def use_time_base(self, time_base: Fraction) -> None:
        if float(time_base) != self._tick_seconds:
            self._tick_seconds, self._ticks = float(time_base), None

    def advance(self, ticks: int | None, duration_ticks: int = 0) -> None:
        """Move on to the next frame. Without a usable timestamp, it follows the last one."""
        step = self._step_to(ticks)
        if step is None:
            if 0 < duration_ticks * self._tick_seconds <= MAX_STEP_BACK_SECONDS:
                self.frame_seconds = duration_ticks * self._tick_seconds
            self._move(self.frame_seconds if self.started else 0.0, ticks)
        elif step > 0:
            if step <= MAX_STEP_BACK_SECONDS:
                self.frame_seconds = step
            self._move(step, ticks)
        self._check_rate()

    def _step_to(self, ticks: int | None) -> float | None:
        if ticks is None or self._ticks is None:
            return None
        step = ticks - self._ticks
        if not self._is_plausible(step) and abs(step) > WRAP_TICKS // 2:
            step = (step + WRAP_TICKS // 2) % WRAP_TICKS - WRAP_TICKS // 2
            if abs(step) * self._tick_seconds > MAX_STEP_BACK_SECONDS or self._tick_seconds < 1e-6:
                return None
        return step * self._tick_seconds if self._is_plausible(step) else None

    def _is_plausible(self, step_ticks: int) -> bool:
        return -MAX_STEP_BACK_SECONDS < step_ticks * self._tick_seconds <= self._max_step

    def _move(self, step: float, ticks: int | None) -> None:
        self.started = True
        self.seconds += step
        self._ticks = ticks
        if ticks is None:
            self.source_seconds += step
        else:
            self.source_seconds = ticks * self._tick_seconds

    def _check_rate(self) -> None:
        self._frames += 1
        if self._frames % FRAMES_IN_RATE_CHECK:
            return
        elapsed, self._rate_checked_at = self.seconds - self._rate_checked_at, self.seconds
        if elapsed * MAX_FRAME_RATE < FRAMES_IN_RATE_CHECK * 0.99:
            raise LimitExceeded(
                f"The video has {FRAMES_IN_RATE_CHECK} frames in {elapsed:.2f} s by its "
                f"timestamps, over the limit of {MAX_FRAME_RATE} a second."
            )

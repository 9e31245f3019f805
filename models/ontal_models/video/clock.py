"""Stream time: smooth and never going back, whatever the source's timestamps do."""

from fractions import Fraction

from ontal_models.video.limits import MAX_FRAME_RATE, MAX_FRAME_SECONDS, LimitExceeded

# A smaller step back is jitter or a correction, which the source's clock will make up.
MAX_STEP_BACK_SECONDS = 1.0
# A longer step forward is the clock being set, not time passing. A live source that really
# paused for this long would have timed out; a recording may pause while nothing moves.
MAX_LIVE_STEP_SECONDS = 10.0
MAX_RECORDED_STEP_SECONDS = 600.0
# How far from the position at which it resumes a source may start and still be believed.
MAX_LIVE_REWIND_SECONDS = 60.0
MAX_RESUME_STEP_SECONDS = 3600.0
# RTP counts 90 kHz in 32 bits and MPEG-TS in 33, so both wrap by a multiple of this.
WRAP_SECONDS = (1 << 32) / 90_000
MAX_REORDERED_FRAMES = 16
FRAMES_IN_RATE_CHECK = 1000


class StreamClock:
    """Turns timestamps into seconds since the first frame, or since `resume_at`.

    `resume_at` is what the source's clock read at zero, when it had run for `elapsed_seconds`.
    Frames from before then get negative times.
    """

    def __init__(
        self, live: bool = False, resume_at: float | None = None, elapsed_seconds: float = 0.0
    ) -> None:
        self.seconds = 0.0
        self.source_seconds = 0.0  # what the source's own clock read at `seconds`
        self.frame_seconds = 1 / 25  # the latest ordinary step; FFmpeg's guess until there is one
        self.started = False
        self._live = live
        self._resume_at = resume_at
        self._max_rewind = MAX_LIVE_REWIND_SECONDS if live else elapsed_seconds + 1
        self._frames = 0
        self._rate_checked_at = 0.0

    def advance(self, ticks: int | None, duration_ticks: int, time_base: Fraction) -> None:
        """Move on to the next frame shown. Without a usable timestamp, it follows the last one."""
        step = self._move(ticks, duration_ticks, time_base, MAX_STEP_BACK_SECONDS)
        if 0 < step <= MAX_FRAME_SECONDS:
            self.frame_seconds = step

    def pass_over(self, ticks: int | None, duration_ticks: int, time_base: Fraction) -> None:
        """Move past a packet that is not decoded, and so may be out of the order of showing."""
        reach = max(MAX_STEP_BACK_SECONDS, MAX_REORDERED_FRAMES * self.frame_seconds)
        self._move(ticks, duration_ticks, time_base, reach)

    def _move(
        self, ticks: int | None, duration_ticks: int, time_base: Fraction, max_back: float
    ) -> float:
        tick_seconds = time_base.numerator / time_base.denominator
        source = None if ticks is None else ticks * tick_seconds
        step = self._step_to(source, max_back) if self.started else None
        if step is None:
            if 1 / MAX_FRAME_RATE <= duration_ticks * tick_seconds <= MAX_FRAME_SECONDS:
                self.frame_seconds = duration_ticks * tick_seconds
            step = self.frame_seconds if self.started else 0.0
        if not self.started:
            self.started = True
            self.seconds = self._rate_checked_at = self._first_seconds(source)
        if step >= 0:
            self.seconds += step
            self.source_seconds = self.source_seconds + step if source is None else source
        self._check_rate()
        return step

    def _first_seconds(self, source: float | None) -> float:
        if source is None or self._resume_at is None:
            return 0.0
        offset = source - self._resume_at
        return offset if -self._max_rewind <= offset <= MAX_RESUME_STEP_SECONDS else 0.0

    def _step_to(self, source: float | None, max_back: float) -> float | None:
        """None where the timestamp is missing or cannot be believed."""
        if source is None:
            return None
        step = source - self.source_seconds
        step -= round(step / WRAP_SECONDS) * WRAP_SECONDS
        max_step = MAX_LIVE_STEP_SECONDS if self._live else MAX_RECORDED_STEP_SECONDS
        return step if -max_back < step <= max_step else None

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

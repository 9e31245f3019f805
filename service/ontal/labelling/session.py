"""The chosen frames held against the answers: what is done, and what comes next."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from ontal.labelling.answers import Answers
from ontal.labelling.loops import REACH_SECONDS, NoPicture
from ontal_models.errors import InputError
from ontal_models.labels.checks import END_TOLERANCE_SECONDS
from ontal_models.labels.point_file import Frame
from ontal_models.labels.records import BACKGROUND

UPCOMING_FRAMES = 48
MAX_NEIGHBOURS = 32
LAST_FRAME_SECONDS = 0.25  # how long a video's last frame lasts is a guess


class Session:
    def __init__(
        self, answers: Answers, times: Mapping[str, list[float]], problems: Sequence[str] = ()
    ) -> None:
        self.answers = answers
        self._times = times
        self._frames = dict.fromkeys(Frame(video, at) for video in times for at in times[video])
        self._problems = dict.fromkeys(problems)
        self._unanswered: dict[Frame, None] = {}
        self._answered: Mapping[Frame, object] | None = None
        self._answers_seen = 0

    def act(self, change: Callable[[], object] = lambda: None) -> dict[str, Any]:
        """Make a change, and give the state that follows. A refusal is part of that state."""
        with self.answers.locked():
            refusal = None
            try:
                change()
            except InputError as error:
                refusal = str(error)
            return self._state() | {"refusal": refusal}

    def check_chosen(self, frame: Frame) -> None:
        times = self._times.get(frame.video_id, [])
        if bisect_left(times, frame.seconds) == bisect_right(times, frame.seconds):
            raise InputError("That frame is not among those chosen for labelling.")

    def neighbours(self, frame: Frame) -> list[float]:
        times = self._times[frame.video_id]
        first, last = (bisect_right(times, frame.seconds + by) for by in (0, REACH_SECONDS))
        return times[first:last][:MAX_NEIGHBOURS]

    def leave_out(self, frame: Frame, error: InputError, end_seconds: float) -> None:
        """A frame that could not be read, and the later ones if they will fare no better."""
        video, times = frame.video_id, self._times[frame.video_id]
        has_ended = frame.seconds > end_seconds - LAST_FRAME_SECONDS
        later = times[bisect_left(times, frame.seconds) :]
        for seconds in later if has_ended or not isinstance(error, NoPicture) else later[:1]:
            self._frames.pop(Frame(video, seconds), None)
            self._unanswered.pop(Frame(video, seconds), None)
        if not has_ended:
            self._problems[str(error)] = None
        elif times[-1] > end_seconds + END_TOLERANCE_SECONDS:  # sound often runs on a little
            self._problems[f"{video} ends at {end_seconds:.1f} s, sooner than it states."] = None

    def _catch_up(self) -> None:
        """So that an answer costs the same however many came before it."""
        answered = self.answers.points.answers
        if answered is not self._answered:
            self._unanswered, self._answered, self._answers_seen = dict(self._frames), answered, 0
        for frame in islice(reversed(answered), len(answered) - self._answers_seen):
            self._unanswered.pop(frame, None)
        self._answers_seen = len(answered)

    def _state(self) -> dict[str, Any]:
        self._catch_up()
        notes, counts = self.answers.notes, self.answers.points.counts
        skipped = sum(frame in self._unanswered for frame in notes.skipped)
        waiting = (frame for frame in self._unanswered if frame not in notes.skipped)
        return {
            "classes": [{"name": name, "count": counts[name]} for name in notes.classes],
            "background": counts[BACKGROUND],
            "skipped": skipped,
            "done": len(self._frames) - len(self._unanswered) + skipped,
            "total": len(self._frames),
            "upcoming": [
                {"video": frame.video_id, "seconds": frame.seconds}
                for frame in islice(waiting, UPCOMING_FRAMES)
            ],
            "problems": list(self._problems),
        }

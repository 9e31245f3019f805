"""What a push or a subscription must remember to go on after its call breaks."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import grpc

from ontal_client.backlog import Backlog
from ontal_client.connection import OntalError
from ontal_client.v1 import ontal_pb2 as pb

RETRY_SECONDS = 0.2
# gRPC reports a connection that died in the middle of a message as UNKNOWN.
BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN)
SAME_SECONDS = 1e-4


class Patience:
    """It runs out `seconds` after the first failure since the last progress."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline: float | None = None

    def note_progress(self) -> None:
        self._deadline = None

    def pause_after(self, error: OntalError) -> float:
        """How long to wait before the next attempt. Raises the error if there is to be none."""
        is_full = error.code == grpc.StatusCode.RESOURCE_EXHAUSTED and self._deadline is not None
        self._deadline = self._deadline or time.monotonic() + self.seconds
        if not (error.code in BROKEN or is_full) or time.monotonic() >= self._deadline:
            raise error from None
        return RETRY_SECONDS * random.uniform(0.5, 1.5)


class PushState:
    #: The run's id and its first model, once the server has accepted the push.
    opened: pb.PushOpened | None = None
    #: How often the push has gone on after its call broke.
    resumes = 0

    def __init__(self, opening: pb.PushOpen, reconnect_seconds: float) -> None:
        self._opening, self._patience = opening, Patience(reconnect_seconds)
        opening.will_resume = reconnect_seconds > 0
        self._backlog = Backlog(opening.resume.position_seconds)
        self._backlog.can_resume = opening.will_resume
        self._outbox: deque[pb.PushRequest] = deque()  # what the current call has yet to send
        self._lock = threading.Lock()  # of those two
        self._stride_seconds = 1.0
        self._snippet_seconds = 0.0
        self._input_ended = False
        # gRPC would only log an input's failure. It ends the input, and reaches the caller last.
        self._input_error: Exception | None = None

    def _queue(self, request: pb.PushRequest | None) -> None:
        """Take the next input, or with None, its end."""
        with self._lock:
            if request is not None:
                self._outbox.append(self._backlog.add(request))
                return
            if self._opening.will_resume:
                self._outbox.append(self._backlog.add(pb.PushRequest(end=pb.PushEnd())))
            self._input_ended = True

    def _take(self, response: pb.PushResponse) -> pb.Event | pb.Snippet | None:
        point = self._opening.resume
        match response.WhichOneof("output"):
            case "event":
                self._patience.note_progress()
                point.sequence, point.cursor = response.event.sequence, response.event.cursor
                return response.event
            case "snippet" if response.snippet.end_seconds > self._snippet_seconds + SAME_SECONDS:
                self._snippet_seconds = response.snippet.end_seconds  # a resume repeats some
                return response.snippet
            case "resume":
                self._patience.note_progress()
                self._acknowledge(response.resume)
            case "opened":
                self._stride_seconds = response.opened.model.stride_seconds
                self._acknowledge(response.opened.resume)
                if self.opened:
                    self.resumes += 1
                    with self._lock:
                        self._outbox = deque(self._backlog.requests())
                self.opened = self.opened or response.opened
        return None

    def _acknowledge(self, acknowledged: pb.ResumePoint) -> None:
        point = self._opening.resume
        sequence, cursor = point.sequence, point.cursor  # only events that arrived move these
        point.CopyFrom(acknowledged)
        point.sequence, point.cursor = sequence, cursor
        with self._lock:
            self._backlog.acknowledge(acknowledged, self._stride_seconds)

    def _pause_after(self, error: OntalError) -> float:
        """A server that never accepted the push is not waited for: its address may be wrong."""
        error.resume = self._opening.resume if self.opened else None
        if self._input_error or not (self.opened and self._backlog.can_resume):
            raise self._input_error or error from None
        with self._lock:
            self._outbox = deque(maxlen=0)  # until the next call, only the backlog keeps input
        return self._patience.pause_after(error)

    @property
    def _must_read_on(self) -> bool:
        """A live source that waited for the server would lose frames that no gap could report."""
        return self._opening.live and self._outbox.maxlen == 0 and not self._input_ended


class WatchState:
    def __init__(
        self, start: Callable[..., Any], request: pb.WatchRequest, reconnect_seconds: float
    ) -> None:
        self._start, self._request = start, request
        # Snippets are not stored, so there is no place to go on from.
        self._patience = Patience(0 if request.snippets else reconnect_seconds)
        self._cancelled = False

    @property
    def cursor(self) -> str:
        """How far the log has been read. Watching from here misses nothing and repeats nothing."""
        return self._request.cursor

    def _confirm(self, cursor: str) -> None:
        self._patience.note_progress()
        self._request.cursor = cursor

    def _take(self, response: pb.WatchResponse) -> pb.Event | pb.Snippet | None:
        self._request.cursor = response.cursor or response.event.cursor or self.cursor
        name = response.WhichOneof("output")
        return getattr(response, name) if name in ("event", "snippet") else None

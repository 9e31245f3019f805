"""Judges each address that FFmpeg is about to connect to, whatever led it there.

FFmpeg follows redirects and playlists itself, and has no hook for that. But it logs each resolved
address before it connects, and waits for the log to be handled.
"""

import logging
import os
import re
from collections.abc import Callable

import av

from ontal.ingest.urls import LINK_LOCAL
from ontal_models.errors import InputError

ATTEMPT = re.compile(r"Starting connection attempt to (\S+) port \d+")


class ConnectionGuard(logging.Handler):
    """For a worker process, since nothing but ending the process can stop the connection."""

    def __init__(
        self, is_forbidden: Callable[[str], bool], report: Callable[[InputError], None]
    ) -> None:
        super().__init__()
        self._is_forbidden, self._report = is_forbidden, report
        self._has_seen_attempt = False
        ffmpeg = logging.getLogger("libav")
        ffmpeg.setLevel(1)
        ffmpeg.handlers, ffmpeg.propagate = [self], False  # its words hold the URL's password
        av.logging.set_skip_repeated(False)
        av.logging.set_level(av.logging.VERBOSE)

    def emit(self, record: logging.LogRecord) -> None:
        if attempt := ATTEMPT.fullmatch(record.msg):
            self._has_seen_attempt = True
            if self._is_forbidden(attempt[1]):
                try:
                    self._report(InputError(f"The camera leads to {attempt[1]}. {LINK_LOCAL}"))
                finally:
                    os._exit(0)

    def require_attempt(self) -> None:
        """Once a source is open. A later FFmpeg that logs otherwise must not pass unchecked."""
        if not self._has_seen_attempt:
            raise InputError("This version of PyAV does not show which addresses it connects to.")

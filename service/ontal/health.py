"""Liveness and readiness. A server that is not live needs a restart, and one not ready time."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Literal

log = logging.getLogger(__name__)


class Health:
    """Anyone may ask, so the reasons are fixed words that name nothing of this server."""

    def __init__(self, store_problem: Callable[[], str]) -> None:
        self._store_problem = store_problem
        self.phase: Literal["starting", "serving", "draining"] = "starting"
        self.broken = asyncio.Event()

    def watch(self, task: asyncio.Task[Any]) -> None:
        """The task must last until it is cancelled. If it ends sooner, the server is broken."""
        task.add_done_callback(self._note_end)

    def why_not_live(self) -> str:
        return "broken" if self.broken.is_set() else ""

    def why_not_ready(self) -> str:
        if self.broken.is_set():
            return "broken"
        if self.phase != "serving":
            return self.phase
        return "store down" if self._store_problem() else ""

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            log.critical("The server is broken, and must be restarted.", exc_info=task.exception())
            self.broken.set()

"""The Ray actor that holds one server. Only its settings pass through Ray."""

import logging
import os
import threading
from dataclasses import dataclass, replace

import ray

from ontal.logs import log_to_stderr
from ontal.ports import join_address
from ontal.settings import ServerSettings
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
LIVENESS_SECONDS = 1.0
EVERY_ADDRESS = ("0.0.0.0", "::")


@dataclass(frozen=True)
class WorkerStatus:
    number: int
    state: str  # waiting (for Ray to place it), starting, serving or failing
    address: str = ""
    node: str = ""
    pid: int = 0
    problem: str = ""


class Worker:
    """Ray calls the constructor again after a crash, so that is where the server starts."""

    def __init__(self, number: int, settings: ServerSettings, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        log_to_stderr(settings)
        self._settings = settings
        node = ray.get_runtime_context().get_node_id()
        self._status = WorkerStatus(number, "starting", node=node, pid=os.getpid())
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_serving, daemon=True)
        self._thread.start()

    def status(self) -> WorkerStatus:
        return self._status

    def has(self, settings: ServerSettings, registry: str) -> bool:
        return settings == self._settings and registry == os.environ["ONTAL_REGISTRY"]

    def drain(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_serving(self) -> None:
        """What stops a restart, such as a store that is down, may pass."""
        while not self._stopping.is_set():
            try:
                self._serve()
            except Exception as error:
                if not isinstance(error, InputError):
                    log.exception("The worker failed.")
                self._status = replace(self._status, state="failing", problem=str(error))
                self._stopping.wait(RETRY_SECONDS)

    def _serve(self) -> None:
        from ontal.server import allow_many_files, calm_the_collector, running_server

        allow_many_files()
        calm_the_collector()
        # Workers may share a machine, so each has ports of its own.
        number, port, http_port = self._status.number, self._settings.port, self._settings.http_port
        settings = replace(
            self._settings, port=port and port + number, http_port=http_port and http_port + number
        )
        with running_server(settings) as server:
            address = server.address
            if settings.host in EVERY_ADDRESS:
                port = int(address.rpartition(":")[2])
                address = join_address(ray.util.get_node_ip_address(), port)
            self._status = replace(self._status, state="serving", address=address, problem="")
            while not self._stopping.wait(LIVENESS_SECONDS):
                if server.health.why_not_live():
                    os._exit(1)  # Ray starts it again

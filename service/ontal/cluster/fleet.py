"""The workers of a Ray cluster. They are named actors, which outlive the command that made them."""

import time
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from ontal.cluster.ray_session import Share
from ontal.cluster.worker import Worker, WorkerStatus
from ontal.settings import ServerSettings
from ontal_models.errors import InputError

NAME_PREFIX = "worker-"
ANSWER_SECONDS = 5.0
DRAIN_SECONDS = 60.0
# Time for Ray's autoscaler to bring a machine, and for a backbone to download.
START_SECONDS = 600.0


def bring_up(settings: ServerSettings, share: Share) -> list[WorkerStatus]:
    """Add or remove workers. Those with other settings are replaced one at a time."""
    actors, deadline = _actors(), time.monotonic() + START_SECONDS
    added = [number for number in range(share.count) if number not in actors]
    for number in added:
        _start(number, settings, share)
    try:
        for number in added:
            _await_start(number, deadline)
    except InputError:
        for number in added:
            ray.kill(_actors()[number])
        raise
    for number, actor in actors.items():
        if number >= share.count:
            _stop(actor)
        elif not _ask(actor.has.remote(settings, share.environment["ONTAL_REGISTRY"])):
            _stop(actor)
            _start(number, settings, share)
            _await_start(number, time.monotonic() + START_SECONDS)
    return statuses()


def take_down() -> int:
    if not (actors := _actors().values()):
        return 0
    # Together, or each would hand its cameras to the next.
    ray.wait(
        [actor.drain.remote() for actor in actors], num_returns=len(actors), timeout=DRAIN_SECONDS
    )
    for actor in actors:
        ray.kill(actor)
    return len(actors)


def statuses() -> list[WorkerStatus]:
    return [_status(number, actor) for number, actor in _actors().items()]


def _actors() -> dict[int, Any]:
    names = (name for name in ray.util.list_named_actors() if name.startswith(NAME_PREFIX))
    return dict(
        sorted((int(name.removeprefix(NAME_PREFIX)), ray.get_actor(name)) for name in names)
    )


def _start(number: int, settings: ServerSettings, share: Share) -> None:
    actor: Any = ray.remote(Worker)
    actor.options(
        name=f"{NAME_PREFIX}{number}", lifetime="detached", max_restarts=-1, **share.options()
    ).remote(number, settings, share.environment)


def _stop(actor: Any) -> None:
    if _ask(actor.status.remote()):
        _ask(actor.drain.remote(), DRAIN_SECONDS)
    ray.kill(actor)


def _await_start(number: int, deadline: float) -> None:
    actor = _actors()[number]
    while (status := _status(number, actor)).state != "serving" and time.monotonic() < deadline:
        if status.problem:
            raise InputError(f"Worker {number} cannot start: {status.problem}")
        time.sleep(0.25)


def _status(number: int, actor: Any) -> WorkerStatus:
    return _ask(actor.status.remote()) or WorkerStatus(number, "waiting")


def _ask(answer: Any, seconds: float = ANSWER_SECONDS) -> Any:
    """None from an actor that has no place, or is being restarted."""
    with suppress(RayError):
        return ray.get(answer, timeout=seconds)
    return None

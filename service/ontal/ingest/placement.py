"""Which worker should pull a camera. Each worker applies this rule to the same leases.

The rule only spreads the load. If two workers disagree, the stream's lease decides.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from ontal.events.stores.interface import LeaseState
from ontal.ingest.stream import LEASE_PREFIX as STREAM_PREFIX
from ontal_client.v1 import ontal_pb2 as pb

WORKER_PREFIX = "worker/"


class WorkerNote(BaseModel):
    """What a worker writes on its own lease."""

    capacity: int
    overloaded: bool
    group: str  # only workers with one default model and one list of cameras are interchangeable


@dataclass
class Load:
    worker: str
    note: WorkerNote
    cameras: int
    pushes: int = 0

    @property
    def room(self) -> int:
        return self.note.capacity - self.cameras - self.pushes

    def share(self, change: int = 0) -> float:
        """Pushes come and go, and must not make cameras move, since each move costs a gap."""
        return (self.cameras + change) / self.note.capacity


class Survey:
    """The cluster as its leases show it."""

    def __init__(self, leases: Iterable[LeaseState]) -> None:
        self.streams: dict[str, pb.Stream] = {}  # those with a living owner
        self.expired: dict[str, float] = {}  # by the lease's name, for how many seconds
        self._notes: dict[str, WorkerNote] = {}
        for lease in leases:
            if lease.seconds_left <= 0:
                self.expired[lease.name] = -lease.seconds_left
            elif lease.name.startswith(STREAM_PREFIX):
                id = lease.name.removeprefix(STREAM_PREFIX)
                stream = self.streams[id] = pb.Stream.FromString(lease.note)
                stream.config.id = id  # a new lease has no note yet
            elif lease.name.startswith(WORKER_PREFIX) and lease.note:
                worker = lease.name.removeprefix(WORKER_PREFIX)
                self._notes[worker] = WorkerNote.model_validate_json(lease.note)

    def loads(self, own: Load) -> list[Load]:
        """Of `own` and the workers that could take its place."""
        counts = Counter((stream.worker, bool(stream.url)) for stream in self.streams.values())
        return [own] + [
            Load(worker, note, counts[worker, True], counts[worker, False])
            for worker, note in self._notes.items()
            if worker != own.worker and note.group == own.note.group
        ]


def place(loads: Iterable[Load]) -> Load | None:
    """The worker that is least full with one more stream. One that is shedding comes last."""
    with_room = (load for load in loads if load.room > 0)
    return min(
        with_room, key=lambda it: (it.note.overloaded, it.share(+1), it.worker), default=None
    )


def should_give_one_up(own: Load, loads: Iterable[Load]) -> bool:
    """Only the fullest worker does, and only if `place` would not hand the camera back."""
    others = [load for load in loads if load is not own]
    best = place(others)
    if best is None or best.note.overloaded or best.share(+1) >= own.share():
        return False
    return all(load.share() <= own.share() for load in others)

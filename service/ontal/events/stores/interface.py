"""What a store must do. Each method is atomic, and raises StoreDown when it cannot be done."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ontal.events.filters import Index
from ontal_client.v1 import ontal_pb2 as pb

FORMAT_VERSION = 2
# A sender that missed the end of its run can still ask for it this long afterwards.
RELEASED_CHECKPOINT_SECONDS = 86_400

# A recalled lease is still valid, but its holder has been asked to stop.
Standing = Literal["held", "recalled", "lost"]


@dataclass(frozen=True)
class Lease:
    """The right to write under a name. Expiry only lets another take the lease. What ends the
    right is that holder's higher fence, so safety depends on no clock."""

    name: str
    fence: int


@dataclass(frozen=True)
class LeaseState:
    name: str
    seconds_left: float  # negative once it has expired
    note: bytes  # what the holder last said about itself


@dataclass(frozen=True)
class Commit:
    """Events and the checkpoint that follows them, stored together or not at all."""

    lease: Lease
    serial: int  # counts the lease's commits from 1, so that repeating one is harmless
    events: Sequence[pb.Event]
    checkpoint: bytes


@dataclass(frozen=True)
class Scan:
    rows: list[tuple[int, bytes]]  # positions and serialised events
    floor: int  # nothing at or before this position is kept
    head: int  # the newest position, or the floor of an empty log


@dataclass(frozen=True)
class Revision:
    """Of a stored notice, which is an event with no class."""

    position: int
    old: bytes
    new: bytes | None  # None deletes it


class Store(ABC):
    @abstractmethod
    async def commit(self, commits: Sequence[Commit]) -> list[int | None]:
        """For each commit, the position before its events, which follow it one by one.

        None where the lease was lost, and nothing was written.
        """

    @abstractmethod
    async def scan(
        self, after: int, limit: int, index: Index | None = None, *, backwards: bool = False
    ) -> Scan:
        """Going backwards, the rows are those at or before the position, newest first."""

    @abstractmethod
    async def wait(self, after: int) -> None:
        """Return when the log may have passed this position, and within a second in any case."""

    @abstractmethod
    async def trim(self, before: int, keep: int, limit: int) -> int:
        """Delete up to `limit` of the oldest events, while they lie before a position or the log
        has more than `keep` with a class."""

    @abstractmethod
    async def count_notices(self) -> int:
        """The events with no class."""

    @abstractmethod
    async def revise(self, revisions: Sequence[Revision]) -> None:
        """All of them, or none if another server has changed any since it was read."""

    @abstractmethod
    async def checkpoint(self, name: str) -> bytes | None:
        """The last one committed under a lease of this name."""

    @abstractmethod
    async def acquire(self, name: str, seconds: float, *, force: bool = False) -> Lease | None:
        """None while another's lease has not expired, unless forced."""

    @abstractmethod
    async def renew(self, notes: Mapping[Lease, bytes], seconds: float) -> list[Standing]: ...

    @abstractmethod
    async def release(self, lease: Lease) -> None:
        """Forget the lease, and in time its checkpoint."""

    @abstractmethod
    async def recall(self, name: str) -> None:
        """Ask the holder to stop. It hears when it next renews."""

    @abstractmethod
    async def leases(self) -> list[LeaseState]:
        """All that have not been released, expired or not."""

    @abstractmethod
    async def put(
        self, table: str, key: str, value: bytes, *, lease: Lease | None = None, new: bool = False
    ) -> bool:
        """False if the lease was lost, or if the record must be `new` and is not."""

    @abstractmethod
    async def records(self, table: str) -> dict[str, bytes]: ...

    @abstractmethod
    async def delete(self, table: str, key: str) -> bool:
        """Whether there was such a record."""

    @abstractmethod
    async def close(self) -> None: ...

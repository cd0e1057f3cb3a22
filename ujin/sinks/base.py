"""The base of the sink kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from ujin.adapt import Backoff
from ujin.config import Config
from ujin.config.kind import Kind
from ujin.errors import UjinError
from ujin.session import Session

C = TypeVar("C", bound=Config)


class TryLater(UjinError):
    """The sink cannot take the event now."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Rejected(UjinError):
    """The sink will never take the event as things stand, so it is parked."""


@dataclass(frozen=True)
class DeliveryAttempt:
    """What a sink may use while it delivers one event."""

    session: Session
    #: What an earlier attempt at this event passed to `note_position`.
    position: int | None
    #: Stores a file's name and length before it returns, so call it from a thread.
    note_position: Callable[[str, int], None]
    #: That of the event's job, if it has one and this process knows it.
    name: str | None = None


class Sink(Kind[C], ABC):
    #: Whether people read it. If so, the notices that wait for it together come as one event,
    #: `{"event": "notices", "id", "ts", "notices": [...]}`, each with the `name` of its job.
    merges_notices: ClassVar[bool] = False

    @property
    def backoff(self) -> Backoff | None:
        """The waits between tries, for a kind that has its own."""
        return None

    def lanes(self) -> Iterator["Sink[C]"]:
        """A sink for each destination, so that one which is down repeats nothing to the rest."""
        yield self

    @abstractmethod
    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        """Return once the event is safely there; else raise `TryLater` or `Rejected`."""

"""The base class of sinks, and the two errors by which a sink says that it failed."""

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
    """The sink cannot take the event now, so the delivery is retried."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Rejected(UjinError):
    """The sink will never take the event, so it is parked: kept in the outbox, but not retried."""


@dataclass(frozen=True)
class DeliveryAttempt:
    """What a sink may use while it delivers one event."""

    session: Session
    #: The position that an earlier attempt at this event passed to `note_position`.
    position: int | None
    #: Stores a file's name and length before it returns, so call it from a thread.
    note_position: Callable[[str, int], None]
    #: The name of the event's job, if it has one and this process has loaded the job.
    name: str | None = None


class Sink(Kind[C], ABC):
    """A destination for events. A subclass implements `deliver`, and the worker retries it."""

    #: True for a sink that people read. Notices that wait for it together then come as one event,
    #: `{"event": "notices", "id", "ts", "notices": [...]}`, each with the `name` of its job.
    merges_notices: ClassVar[bool] = False

    @property
    def backoff(self) -> Backoff | None:
        """The waits between attempts, or None for the default of 1 to 30 seconds."""
        return None

    def lanes(self) -> Iterator["Sink[C]"]:
        """Yield one sink per destination, so that retrying one sends no repeats to the others."""
        yield self

    @abstractmethod
    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        """Return once the event is safely delivered, or raise `TryLater` or `Rejected`."""

    async def test(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        """Show that a trial event can be delivered, leaving nothing that hinders a real one."""
        await self.deliver(event, attempt)

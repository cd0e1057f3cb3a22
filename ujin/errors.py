"""Errors whose message is written for the user, to be shown without a traceback."""

from typing import ClassVar, Literal, Self

Outcome = Literal["changed", "unchanged", "blocked", "broken", "error", "skipped"]

#: The HTTP statuses with which a site refuses a client.
BLOCKING = (401, 403, 429)


class UjinError(Exception):
    """The base of every error that ujin raises on purpose."""


class ConfigError(UjinError, ValueError):
    """A file, argument or setting cannot be used."""


class NotFound(UjinError):
    """There is no job or target by that name."""


class Conflict(UjinError):
    """The request conflicts with the current state, such as editing a job that a file defines."""


class Unavailable(UjinError):
    """A feature needs an API key that is not set."""


class StoreError(UjinError):
    """The database cannot be opened, read or written."""


class Damaged(StoreError):
    """A stored value cannot be read, though the rest of the database can."""


class PollError(UjinError):
    """A poll or a download failed. `outcome` is the word under which the failure is reported."""

    outcome: ClassVar[Outcome] = "error"

    def __init__(
        self, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        #: The URL that any redirects had led to, if it is known.
        self.url: str | None = None

    @classmethod
    def uncached(cls) -> Self:
        return cls("HTTP 304, though nothing was cached", status=304)

    @classmethod
    def held(cls, host: str, wait: float) -> Self:
        return cls(f"{host} is held for another {wait:.0f} s", retry_after=wait)


class Unreachable(PollError):
    """The host gave no reply."""


class TooLarge(PollError):
    """The reply is over the request's limit on bytes."""


class Blocked(PollError):
    """The site refused the request, by its status or with a bot challenge."""

    outcome = "blocked"


class Broken(PollError):
    """The reply no longer fits the config that reads it, as when a selector matches nothing."""

    outcome: ClassVar[Outcome] = "broken"


class Doubtful(Broken):
    """The reply looks like an outage. It counts as a change only if it lasts."""


class Unfinished(Doubtful):
    """The reply has probably been cut short."""

    outcome = "error"


class Skipped(PollError):
    """The poll was left out on purpose, as when robots.txt forbids it. This is no failure."""

    outcome = "skipped"


class Held(Skipped):
    """Nothing was fetched, since the host has asked us to wait or the target's circuit is open."""


def describe(error: BaseException) -> str:
    """Return an error's message, prefixed by its type unless the error is one of ujin's."""
    if isinstance(error, UjinError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")

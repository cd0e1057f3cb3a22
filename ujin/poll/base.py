"""The result of a poll, and the protocol for anything that can be polled."""

import time
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, runtime_checkable

from ujin.config.secrets import secrets
from ujin.diff import Diff, diff_values
from ujin.errors import BLOCKING, Doubtful, Held, Outcome, PollError, describe
from ujin.utils.values import fingerprint, plain

__all__ = ["PollResult", "Pollable", "decide_changed", "fingerprint"]


@dataclass(slots=True)
class PollResult:
    """The outcome of one poll: whether it worked, whether the source changed, and its value."""

    ok: bool = True
    changed: bool = False
    fingerprint: str | None = None
    payload: Any = None
    latency_ms: float = 0
    status: int | None = None
    error: str | None = None
    retry_after: float | None = None
    ts: float = field(default_factory=time.time)
    _: KW_ONLY
    #: If omitted, the outcome is derived from `ok` and `changed`.
    outcome: Outcome | None = None
    first: bool = False
    diff: Diff | None = None
    #: For a `site`, the selectors whose regions changed, were added and were removed.
    regions: dict[str, list[str]] = field(default_factory=dict)
    #: Why a difference was too small for an alert. The poll is then `unchanged`, with a `diff`.
    minor: str | None = None
    #: JSON state that a pollable keeps for its next poll, which receives it in `prev`.
    memory: Any = field(default=None, repr=False, compare=False)
    #: Whether the poll failed on a suspicious reply, which counts as a change if it lasts.
    doubtful: bool = field(default=False, repr=False)
    #: Whether the poll was skipped because the host asked us to wait or the circuit is open.
    held: bool = field(default=False, repr=False)
    #: Whether the poll succeeded without some of its pages, which `error` names.
    incomplete: bool = field(default=False, repr=False)
    #: The seconds for which the reply is fresh by its headers, and by a feed's own `ttl`. That is
    #: None if the reply was a 304, which does not repeat it.
    max_age: float = field(default=0.0, repr=False, compare=False)
    feed_ttl: float | None = field(default=0.0, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.outcome is None:
            self.outcome = "error" if not self.ok else "changed" if self.changed else "unchanged"

    @property
    def succeeded(self) -> bool:
        """Whether the source was fetched and read."""
        return self.ok and self.outcome != "skipped"

    @property
    def missed(self) -> bool:
        """Whether the poll failed or was held back, so that a change may have gone unseen."""
        return not self.ok or self.held or self.incomplete

    @classmethod
    def failure(
        cls, error: object, *, retry_after: float | None = None, status: int | None = None
    ) -> "PollResult":
        """Build the result of a failed poll from a message or an exception."""
        text = describe(error) if isinstance(error, BaseException) else str(error)
        outcome: Outcome = "blocked" if status in BLOCKING else "error"
        if isinstance(error, PollError):
            outcome, status, retry_after = error.outcome, error.status, error.retry_after
        return cls(
            ok=outcome == "skipped",
            outcome=outcome,
            error=secrets.hide(text),
            status=status,
            retry_after=retry_after,
            doubtful=isinstance(error, Doubtful),
            held=isinstance(error, Held),
        )


@runtime_checkable
class Pollable(Protocol):
    key: str

    async def poll(self, prev: PollResult | None) -> PollResult:
        """Poll once. `prev` is the last good result, also after a restart."""


def decide_changed(fp: str | None, prev: PollResult | None) -> bool:
    """Whether the fingerprint `fp` is a change. The first successful poll counts as one."""
    return prev is None or prev.fingerprint != fp


def describe_change(result: PollResult, prev: PollResult | None) -> PollResult:
    """Fill in the `first` and `diff` that a pollable left out."""
    if result.changed:
        result.first = result.first or prev is None
        if prev is not None and result.diff is None and not result.first:
            result.diff = diff_values(plain(prev.payload), plain(result.payload))
    return result

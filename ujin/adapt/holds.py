"""Reads from a response's headers how long its host wants us to wait."""

from collections.abc import Callable
from itertools import zip_longest

from ujin.adapt.backoff import parse_retry_after

#: The statuses with which a host may ask us to wait. GitHub, for one, does so with a 403.
WAIT_STATUSES = (403, 429, 503)

_PREFIXES = ("X-RateLimit", "X-Rate-Limit", "RateLimit")
_PARTS = ("Limit", "Remaining", "Reset")


def asked_wait(status: int, header: Callable[[str], bytes | None], now: float) -> float | None:
    """Return the seconds of Retry-After, or else those until an exhausted rate limit resets."""
    if status not in WAIT_STATUSES:
        return None
    if (wait := parse_retry_after(header("Retry-After"), now)) is not None:
        return wait
    for prefix in _PREFIXES:
        limits, left, resets = (header(f"{prefix}-{n}") or b"" for n in _PARTS)
        # Brave lists several windows, where a limit of 0 means unlimited.
        windows: list[tuple[bytes, ...]] = [(limits, left, resets)]
        if b"," in left:
            windows = [*zip_longest(*(v.split(b",") for v in windows[0]), fillvalue=b"")]
        waits = [
            parse_retry_after(reset, now) or 0.0
            for limit, remaining, reset in windows
            # APIs send these with every reply, also with a 403 that is about permissions.
            if limit.strip() != b"0" and not remaining.strip(b"0. ")
        ]
        if any(waits):
            return max(waits)
    return None

"""Reads from a refusal how long its host wants to be left alone."""

from collections.abc import Callable

from ujin.adapt.backoff import parse_retry_after

#: The statuses with which a host may ask us to wait. GitHub, for one, does so with a 403.
HOLDING = (403, 429, 503)

_PREFIXES = ("X-RateLimit", "X-Rate-Limit", "RateLimit")


def asked_wait(status: int, header: Callable[[str], bytes | None], now: float) -> float | None:
    """The seconds until Retry-After, or else until an exhausted rate limit is reset."""
    if status not in HOLDING:
        return None
    if (wait := parse_retry_after(header("Retry-After"), now)) is not None:
        return wait
    for prefix in _PREFIXES:
        # APIs send these with every reply, also with a 403 that is about permissions.
        is_exhausted = not (header(f"{prefix}-Remaining") or b"").strip(b"0. ")
        if is_exhausted and (wait := parse_retry_after(header(f"{prefix}-Reset"), now)):
            return wait
    return None

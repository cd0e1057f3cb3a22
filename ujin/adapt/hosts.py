"""The record that is kept of each host, and how each response adjusts its learned pace."""

from typing import NamedTuple, Protocol

from ujin.adapt.holds import WAIT_STATUSES
from ujin.adapt.outages import CLEAN_RUN

REFUSALS = (429, 503)
#: The statuses with which a host keeps us out. With a 404, only one page is missing.
DENIALS = (401, 403, 407, 429, 451)

# A 503 may be an outage and not a rate limit, so it widens the gap less, and to 10 s at most.
_FIRST_GAP = {429: 0.5, 503: 0.25}
_LONGEST_GAP = {429: 60.0, 503: 10.0}
_LONGEST_LATENCY_GAP = 5.0
_MIN_CONCURRENCY_FACTOR = 0.125
_RELAPSE_SECS = 600.0
_GENTLE_STEPS = 500
# Outages that are closer together than this are taken for a rate limit.
_OUTAGE_SECS = 60.0


class HostRecord(NamedTuple):
    """A host's response statistics, and the gap and concurrency learned from them."""

    host: str
    last_status: int = 0
    last_latency: float = 0.0
    p50_latency: float = 0.0
    #: Replies of 5xx, and requests with no reply.
    error_count: int = 0
    #: Replies of 429.
    rate_limit_count: int = 0
    crawl_delay: float = 0.0
    #: The learned gap between requests.
    interval: float = 0.0
    last_seen: float = 0.0
    #: The learned share of the allowed concurrency.
    concurrency_factor: float = 1.0
    #: The end of the latest Retry-After.
    held_until: float = 0.0
    #: What each good reply takes off `interval`.
    recovery: float = 0.0
    #: Good replies since the last slow-down, which was at `slowed_at`.
    streak: int = 0
    slowed_at: float = 0.0
    #: A moving average, from 0 (every request fails) to 1.
    health: float = 1.0
    latencies: tuple[float, ...] = ()


class HostPolicy(Protocol):
    """The storage for host records that the limiters need. `SiteStore` implements it."""

    def get(self, host: str) -> HostRecord: ...

    def put(self, record: HostRecord) -> None: ...


def with_response(
    record: HostRecord, now: float, status: int, latency: float | None, retry_after: float | None
) -> HostRecord:
    """Return `record` with one more response counted. A `status` of 0 means that none came."""
    failed = status == 0 or status >= 500
    latencies = record.latencies if latency is None else (*record.latencies[-14:], latency)
    holds = retry_after is not None and status in WAIT_STATUSES
    return record._replace(
        last_status=status,
        last_latency=record.last_latency if latency is None else latency,
        p50_latency=sorted(latencies)[len(latencies) // 2] if latencies else 0.0,
        error_count=record.error_count + failed,
        rate_limit_count=record.rate_limit_count + (status == 429),
        last_seen=now,
        held_until=max(record.held_until, now + (retry_after or 0) if holds else 0),
        health=record.health + 0.2 * ((not failed and status not in DENIALS) - record.health),
        latencies=latencies,
    )


def with_adjusted_pace(record: HostRecord, sent_at: float) -> HostRecord:
    """Return `record` with its pace adjusted to its last response, requested at `sent_at`."""
    if sent_at < record.slowed_at <= record.last_seen:
        return record  # requested before the last slow-down, so it says nothing of the new pace
    if record.last_status in REFUSALS:
        return _refused(record)
    if record.last_status == 0 or record.last_status >= 500:
        return record
    if _lagging(record):
        extra = min(record.last_latency - record.p50_latency, _LONGEST_LATENCY_GAP)
        return _slowed(record, extra, steps=20) if extra > record.interval else record
    if not record.recovery:
        return record
    interval = record.interval - record.recovery
    return record._replace(
        interval=interval if interval > 1e-6 else 0.0,
        concurrency_factor=min(1.0, record.concurrency_factor + 0.05),
        streak=record.streak + 1,
    )


def _refused(record: HostRecord) -> HostRecord:
    status, elapsed = record.last_status, record.last_seen - record.slowed_at
    longest = max(record.interval, _LONGEST_GAP[status])
    doubled = min(longest, max(_FIRST_GAP[status], record.interval * 2))
    if status == 503 and _is_outage(record):
        return _slowed(record, doubled, steps=1)  # it ends all at once, with the first good reply
    # After an outage, a host gets a second lesson before we believe that it has a limit.
    was_outage = status == 503 and record.recovery >= _FIRST_GAP[status]
    is_relapse = 0 < elapsed < _RELAPSE_SECS and not was_outage
    if record.streak >= 5 and (record.interval > 0 or is_relapse):
        # A run of good replies ended here, so the host's limit is close. Slow down a little and
        # speed up gradually, so that about one request in a hundred hits the limit. The run's mean
        # gap counts too, since a host that allows bursts refuses only well past its limit.
        mean = min(elapsed / record.streak, record.interval + record.streak * record.recovery)
        wider = min(longest, max(record.interval * 1.25, mean * 1.15))
        return _slowed(record, wider, steps=_GENTLE_STEPS)
    return _slowed(record, doubled, steps=20)


def _is_outage(record: HostRecord) -> bool:
    """Return whether a host's 503s look like an outage, and not like a limit on our rate."""
    if not record.interval:
        return not 0 < record.last_seen - record.slowed_at < _OUTAGE_SECS
    # Either an outage goes on, or we kept below what seemed to be its limit, and that did not help.
    steps_left = record.interval / (record.recovery or record.interval)
    return (steps_left == 1 and not record.streak) or steps_left > _GENTLE_STEPS - CLEAN_RUN + 0.5


def with_others_pace(record: HostRecord, other: HostRecord) -> HostRecord:
    """Return `record` with any longer hold or later slow-down that another process has had."""
    if other.held_until > record.held_until:
        record = record._replace(held_until=other.held_until)
    if other.slowed_at <= record.slowed_at:
        return record
    return record._replace(
        interval=other.interval,
        recovery=other.recovery,
        concurrency_factor=other.concurrency_factor,
        streak=other.streak,
        slowed_at=other.slowed_at,
        last_seen=max(record.last_seen, other.last_seen),
    )


def _slowed(record: HostRecord, interval: float, steps: int) -> HostRecord:
    return record._replace(
        interval=interval,
        recovery=interval / steps,
        concurrency_factor=max(_MIN_CONCURRENCY_FACTOR, record.concurrency_factor / 2),
        streak=0,
        slowed_at=record.last_seen,
    )


def _lagging(record: HostRecord) -> bool:
    """Return whether the last three replies were all slow. One alone is just a slow page."""
    slow = max(2 * record.p50_latency, record.p50_latency + 0.2)
    return record.last_latency > slow and min(record.latencies[-3:], default=0) > slow

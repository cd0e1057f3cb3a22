"""A job with its state: when it is due, and how its polls have gone."""

import struct
from collections.abc import Callable
from random import Random

from ujin.adapt import CircuitBreaker
from ujin.adapt.bucket import Clock
from ujin.adapt.jitter import jittered
from ujin.jobs.model import Job, Recipe
from ujin.poll.base import PollResult
from ujin.store import TargetState, TargetStore

OnChange = Callable[[str, PollResult], object]


class Target:
    __slots__ = (
        "_prev",
        "_store",
        "breaker",
        "changes",
        "delay",
        "error",
        "id",
        "interval",
        "job",
        "mark",
        "next_due",
        "on_change",
        "outcome",
        "polled_at",
        "polls",
    )

    def __init__(self, job: Job, state: TargetState, store: TargetStore, clock: Clock) -> None:
        self.job, self.id, self._store = job, state.id, store
        self.mark, self.polls, self.changes = state.mark, state.polls, state.changes
        self.polled_at, self.outcome, self.error = state.polled_at, state.outcome, state.error
        self.on_change: OnChange | None = None
        self._prev: PollResult | None = None
        self.interval = job.schedule.interval()
        self.interval.restore(struct.unpack(f"<{len(state.pace) // 8}d", state.pace))
        self.delay = state.delay or self.interval.current
        # `max` may have been lowered since, or the clock set back.
        now = clock()
        longest = job.schedule.backoff.cap if state.failures else job.schedule.maximum
        self.next_due = min(state.next_due or now, min(now, state.polled_at or now) + longest)
        self.breaker = CircuitBreaker(clock=clock, failures=state.failures)
        self.breaker.open_until = min(state.open_until, now + self.breaker.cooldown)

    def __repr__(self) -> str:
        return f"<Target {self.key!r}>"

    @property
    def key(self) -> str:
        return self.job.key

    @property
    def prev(self) -> PollResult | None:
        """The last good result. Unless it is at hand, it is read from the store."""
        if self._prev is not None or not (kept := self._store.baseline(self.id, with_pages=False)):
            return self._prev
        return PollResult(
            fingerprint=kept.mark.fingerprint,
            payload=kept.payload,
            status=kept.status,
            ts=kept.ts,
            memory=kept.memory,
        )

    @prev.setter
    def prev(self, result: PollResult | None) -> None:
        # A file may list a hundred thousand targets, and their payloads would not fit.
        self._prev = None if isinstance(self.job.source, Recipe) else result

    def record(self, result: PollResult, now: float, rng: Random) -> None:
        """Count a poll, and set the time of the next."""
        interval, schedule = self.interval, self.job.schedule
        if result.outcome == "skipped":
            self.next_due = now + (result.retry_after or interval.current)
            return
        self.polls += 1
        self.changes += result.changed
        self.polled_at, self.outcome, self.error = now, result.outcome, result.error
        if result.ok:
            self.breaker.on_success()
            wanted = interval.next_interval(now, result.changed)
            self.delay = interval.clamp(jittered(wanted, schedule.jitter, rng, self.delay))
            self.next_due = now + max(self.delay, result.retry_after or 0)
        else:  # not a sign that nothing changed, so the cadence learns nothing from it
            self.breaker.on_failure()
            wait = schedule.backoff.delay(self.breaker.failures, result.retry_after)
            self.next_due = max(now + wait, self.breaker.open_until)

    def state(self) -> TargetState:
        pace = self.interval.dump()
        return TargetState(
            id=self.id,
            next_due=self.next_due,
            delay=self.delay,
            pace=struct.pack(f"<{len(pace)}d", *pace),
            polls=self.polls,
            failures=self.breaker.failures,
            open_until=self.breaker.open_until,
            polled_at=self.polled_at,
            outcome=self.outcome,
            error=self.error,
            changes=self.changes,
            mark=self.mark,
        )

    def catch_up(self, stored: TargetState | None) -> None:
        """Take over a baseline that another process has stored."""
        if stored and stored.mark and stored.mark.version > (self.mark.version if self.mark else 0):
            self.mark, self.prev = stored.mark, None

"""A job with its state: when it is due, and how its polls have gone."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

from ujin.adapt import CircuitBreaker
from ujin.adapt.bucket import Clock
from ujin.adapt.cadence import pack_pace, unpack_pace
from ujin.adapt.jitter import jittered
from ujin.adapt.schedule import Schedule
from ujin.config.kind import KindSpec
from ujin.jobs.model import Job
from ujin.poll.base import PollResult
from ujin.store import TargetState, TargetStore
from ujin.store.baseline import Baseline

OnChange = Callable[[str, PollResult], object]


class Target:
    """A job as the engine holds it, with its baseline's version, cadence and circuit breaker."""

    __slots__ = (
        "_prev",
        "_store",
        "breaker",
        "changed_at",
        "changes",
        "conditions_checked",
        "delay",
        "doubtful_since",
        "error",
        "failing_since",
        "finished_at",
        "id",
        "interval",
        "job",
        "misses",
        "moves",
        "next_due",
        "notices",
        "on_change",
        "outcome",
        "polled_at",
        "polls",
        "queued_at",
        "requested",
        "rescheduled",
        "scheduled",
        "skipped",
        "succeeded_at",
        "ttl",
        "version",
    )

    def __init__(self, job: Job, state: TargetState, store: TargetStore, clock: Clock) -> None:
        self.job, self.id, self._store = job, state.id, store
        self.on_change: OnChange | None = None
        #: Whether it is polled when it is due: not while paused, or while another process does.
        self.scheduled = job.enabled
        #: Whether a caller waits for its next poll, which then runs even if it is not scheduled.
        self.requested = False
        #: When a poll of it was last asked for, and when one last ended, by `time.monotonic`.
        self.queued_at = self.finished_at = 0.0
        #: Whether its last payload is known to have the fields that its `when` transforms test.
        self.conditions_checked = False
        self.restore(state, clock)

    def restore(self, state: TargetState, clock: Clock) -> None:
        """Set the target's state from its stored row."""
        self.version, self.polls, self.changes = state.version, state.polls, state.changes
        self.polled_at, self.outcome, self.error = state.polled_at, state.outcome, state.error
        self.succeeded_at, self.changed_at = state.succeeded_at, state.changed_at
        self.ttl, self.moves = state.ttl, state.moves
        self.notices, self.skipped = state.notices, state.skipped
        self.misses, self.failing_since = state.misses, min(state.failing_since, clock())
        self.doubtful_since = min(state.doubtful_since, clock())
        self._prev: PollResult | None = None
        self.interval = self.job.schedule.interval()
        self.interval.restore(unpack_pace(state.pace))
        self.delay = state.delay or self.interval.current
        #: Whether its schedule is another than the one in its stored row.
        self.rescheduled = state.schedule not in (None, self.job.schedule.dump())
        if self.rescheduled:
            state = self._with_edited_schedule(state)
        self.next_due = self.job.schedule.next_active(_due(self.job.schedule, state, clock()))
        if self.job.schedule.active and self.next_due < clock():  # a window has closed since
            self.next_due = self.job.schedule.next_active(clock())
        self.breaker = CircuitBreaker(clock=clock, failures=state.failures)
        self.breaker.open_until = min(state.open_until, clock() + self.breaker.cooldown)

    def _with_edited_schedule(self, state: TargetState) -> TargetState:
        """Time the next poll from the last by the new schedule. A new base is used at once."""
        schedule, interval = self.job.schedule, self.interval
        before = Schedule.load(state.schedule or "{}")
        if schedule.base != before.base:
            self.delay = interval.current = interval.clamp(schedule.base)
        self.delay = interval.clamp(self.delay)
        # A new target is due at once, and a failing one is timed by its backoff.
        is_adaptive = schedule.mode == before.mode == "adaptive"
        if not (is_adaptive and state.next_due) or state.failures or state.misses:
            return state
        return state._replace(next_due=state.polled_at + self.delay)

    def __repr__(self) -> str:
        return f"<Target {self.key!r}>"

    @property
    def key(self) -> str:
        return self.job.key

    @property
    def version_number(self) -> int:
        return self.version.number if self.version else 0

    @property
    def failure_announced(self) -> bool:
        """Whether its sinks have been told that it is failing, and not yet that it recovered."""
        return self.notices % 2 == 1

    def is_cautious(self, now: float) -> bool:
        """Return whether a doubtful reply would still fail the poll, and not count as a change."""
        return now - (self.doubtful_since or now) < self.job.grace

    @property
    def prev(self) -> PollResult | None:
        """The last good result, which is read from the store unless it is in memory."""
        if self._prev is not None or not (
            baseline := self._store.baseline(self.id, with_pages=False)
        ):
            return self._prev
        return PollResult(
            fingerprint=baseline.version.fingerprint,
            payload=baseline.payload,
            status=baseline.status,
            ts=baseline.ts,
            memory=baseline.memory,
        )

    @prev.setter
    def prev(self, result: PollResult | None) -> None:
        # A file may list a hundred thousand targets, and their payloads would not fit.
        is_one_of_many = isinstance(self.job.source, KindSpec) or self.job.items_of
        self._prev = None if is_one_of_many else result

    def record(self, result: PollResult, now: float, rng: Random) -> None:
        """Count a poll, and set the time of the next."""
        self._count(result, now, rng)
        if result.succeeded and not result.missed:
            self.misses, self.failing_since = 0, 0.0
        elif result.missed:
            self.misses, self.failing_since = self.misses + 1, self.failing_since or now
        if result.outcome != "skipped":
            self.doubtful_since = (self.doubtful_since or now) if result.doubtful else 0.0
        if result.missed and self.job.schedule.mode != "once":
            self._retry_sooner(result, now)
        self.next_due = self.job.schedule.next_active(self.next_due)

    def _retry_sooner(self, result: PollResult, now: float) -> None:
        """Shorten the wait after a miss, where it would delay a change or a notice."""
        job = self.job
        awaits_notice = job.is_paced and job.notice_sinks and not self.failure_announced
        if result.doubtful:  # the site does answer, and this may yet be a change
            self.breaker.open_until = 0.0
            self.next_due = min(self.next_due, self.doubtful_since + job.grace)
        elif result.retry_after and awaits_notice and job.schedule.mode == "adaptive":
            # A poll of a held host sends no request, but counts toward the failure notice.
            soonest = max(now + job.schedule.backoff.delay(self.misses), self.breaker.open_until)
            self.next_due = min(self.next_due, soonest)

    def _count(self, result: PollResult, now: float, rng: Random) -> None:
        interval, schedule, self.requested = self.interval, self.job.schedule, False
        self.skipped = result.error if result.outcome == "skipped" else None
        if result.outcome == "skipped":
            if schedule.mode == "cron" and not result.retry_after:
                self.next_due = schedule.next_fixed(now)
            elif schedule.mode == "adaptive" or self.next_due <= now:
                self.next_due = now + (result.retry_after or interval.current)
            return
        self.polls += 1
        self.changes += result.changed
        self.polled_at, self.outcome, self.error = now, result.outcome, result.error
        if result.ok:
            self.succeeded_at, self.changed_at = now, now if result.changed else self.changed_at
            self.breaker.on_success()
            wanted = interval.next_interval(now, result.changed)
            self.delay = interval.clamp(jittered(wanted, schedule.jitter, rng, self.delay))
            self.ttl = self.ttl if result.feed_ttl is None else result.feed_ttl
            fresh_for = min(max(result.max_age, self.ttl), schedule.maximum)
            self.next_due = now + max(self.delay, fresh_for, result.retry_after or 0)
        else:  # a failure does not show that nothing changed, so the cadence ignores it
            self.breaker.on_failure()
            wait = schedule.backoff.delay(self.breaker.failures, result.retry_after)
            self.next_due = max(now + wait, self.breaker.open_until)
        if schedule.mode != "adaptive":
            self.next_due = schedule.next_fixed(now)

    def resume(self, now: float) -> None:
        """Schedule the target after a pause. The runs that the pause skipped are not made up."""
        if self.job.schedule.mode == "cron":
            self.next_due = self.job.schedule.next_fixed(now)
        elif self.next_due < math.inf:
            self.next_due = self.job.schedule.next_active(now)
        self.breaker.open_until = 0.0

    def set_back(self, seconds: float) -> None:
        """Move its times back with the system clock. A cron run stays, or it would repeat."""
        self.breaker.open_until = max(0.0, self.breaker.open_until - seconds)
        self.failing_since = self.failing_since and self.failing_since - seconds
        self.doubtful_since = self.doubtful_since and self.doubtful_since - seconds
        if self.job.schedule.mode != "cron":
            self.next_due -= seconds

    def last_success(self, baseline: Baseline) -> dict[str, Any]:
        # After a kill, the baseline may be newer than the times that were saved.
        latest = max(self.succeeded_at, baseline.ts)
        changed = self.changed_at == self.succeeded_at
        return {
            "changed": changed,
            "fingerprint": baseline.version.fingerprint,
            "ts": latest,
            "status": baseline.status,
        }

    def stats(self) -> dict[str, Any]:
        adaptive = self.job.schedule.mode == "adaptive"
        return {
            "polls": self.polls,
            "changes": self.changes,
            "interval": self.interval.current if adaptive else None,
            "circuit": self.breaker.state,
        }

    def state(self) -> TargetState:
        return TargetState(
            id=self.id,
            next_due=self.next_due,
            delay=self.delay,
            pace=pack_pace(self.interval.dump()),
            polls=self.polls,
            failures=self.breaker.failures,
            open_until=self.breaker.open_until,
            polled_at=self.polled_at,
            outcome=self.outcome,
            error=self.error,
            succeeded_at=self.succeeded_at,
            changed_at=self.changed_at,
            schedule=self.job.schedule.dump(),
            host=self.job.host,
            skipped=self.skipped,
            misses=self.misses,
            failing_since=self.failing_since,
            doubtful_since=self.doubtful_since,
            ttl=self.ttl,
            moves=self.moves,
            changes=self.changes,
            notices=self.notices,
            version=self.version,
        )

    def catch_up(self, stored: TargetState | None) -> None:
        """Take over a baseline that another process has stored."""
        if stored and stored.version and stored.version.number > self.version_number:
            self.version, self.prev = stored.version, None


def _due(schedule: Schedule, state: TargetState, now: float) -> float:
    """Return the stored due time, capped in case the schedule was edited or the clock set back."""
    if schedule.mode == "once":
        return math.inf if state.next_due == math.inf else now
    if schedule.mode == "cron":
        return min(state.next_due or math.inf, schedule.next_fixed(now))
    longest = schedule.backoff.cap if state.failures else schedule.maximum
    stored = state.next_due if 0 < state.next_due < math.inf else now
    return min(stored, min(now, state.polled_at or now) + longest)

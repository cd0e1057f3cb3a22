"""Explains when and why a target is next polled, and which of its events are stuck."""

import json
import math
from typing import Any

from ujin.adapt.cadence import Cadence, unpack_pace
from ujin.adapt.schedule import Schedule
from ujin.store import Database, SiteStore, Snapshots, TargetState, TargetStore
from ujin.store.backlog import Backlog
from ujin.utils.values import duration

# A target is late only after this long, since a poll may queue and its state is saved in batches.
_LATE_SECS = 120.0


def why(database: Database, target: str, key: str, now: float, *, paused: bool) -> dict[str, Any]:
    state = TargetStore(database).state(target) or TargetState(target)
    schedule = Schedule.load(state.schedule) if state.schedule else None
    host = SiteStore(database).get(state.host) if state.host else None
    held_until = host.held_until if host else 0.0
    reasons = ["It is paused."] if paused else _reasons(state, schedule, now)
    is_due = not paused and 0 < state.next_due < math.inf
    if is_due and held_until > max(now, state.next_due - 1):
        reasons = [
            f"{state.host} has asked us to wait {duration(held_until - now)} more.",
            f"`ujin learned DB --forget {state.host}` lifts that hold.",
        ]
    elif is_due and state.next_due < now - _LATE_SECS:
        late = duration(now - state.next_due)
        reasons.append(f"It has been due for {late}, so it is paused, or nothing is polling it.")
    if host and host.interval >= 0.5:
        reasons.append(f"Requests to {state.host} are kept {duration(host.interval)} apart.")
    if state.moves and (addresses := [*json.loads(state.moves)[1].values()]):
        reasons.append(f"It follows a permanent redirect to {addresses[-1]}.")
    return {
        "key": key,
        "outcome": "skipped" if state.skipped else state.outcome,
        "error": state.skipped or state.error,
        "polled_at": state.polled_at or None,
        "changed_at": state.changed_at or None,
        "next_due": next_poll(state.next_due, held_until, schedule) if is_due else None,
        "interval": state.delay if schedule and schedule.mode == "adaptive" else None,
        "polls": state.polls,
        "changes": state.changes,
        "failures": state.failures,
        "reason": " ".join(reasons),
        "minor": _minor(database, target),
        "undelivered": Backlog(database).undelivered(target),
    }


def next_poll(due: float, held_until: float, schedule: Schedule | None) -> float:
    """Return when a target is really fetched, which is not while its host is held."""
    if held_until <= due:
        return due
    return schedule.next_active(held_until) if schedule else held_until


def _minor(database: Database, target: str) -> dict[str, Any] | None:
    """Return the target's last change if that was minor."""
    for last in Snapshots(database).changes(target, 1):
        if last["minor"]:
            summary = last["diff"]["summary"]
            return {
                "version": last["version"],
                "ts": last["ts"],
                "reason": last["minor"],
                "summary": summary,
            }
    return None


def _reasons(state: TargetState, schedule: Schedule | None, now: float) -> list[str]:
    if state.next_due == math.inf:
        return ["It was to run once, and has."]
    if not state.next_due:
        return ["It is new or edited, so it is polled as soon as its turn comes."]
    if state.doubtful_since:
        since = duration(now - state.doubtful_since)
        return [
            f"Its replies have looked like an outage for {since}, so its baseline stands.",
            "If that lasts for its grace, it is a change.",
        ]
    if schedule and schedule.mode == "cron":
        return [f"It follows the cron line {schedule.cron!r}, in {schedule.timezone}."]
    if state.failures:
        wait = duration(state.next_due - state.polled_at)
        reasons = [
            f"After {state.failures} failure(s) in a row, it waits {wait}; each doubles that."
        ]
        if state.open_until > now:
            reasons.append(f"Its circuit is open for another {duration(state.open_until - now)}.")
        return reasons
    if state.skipped:
        return ["Nothing was fetched at its last turn, so it waits for the next."]
    if schedule is None:  # not polled since an upgrade
        return [f"Its learned interval is {duration(state.delay)}."]
    hours = [f"It is polled only within {', '.join(schedule.active)}, in {schedule.timezone}."]
    reasons = _learned(state, schedule)
    if state.next_due > schedule.next_active(state.polled_at + state.delay) + 1:
        wait = duration(state.next_due - state.polled_at)
        reasons.append(f"The source says that it stays fresh for longer, so the wait is {wait}.")
    return reasons + hours * bool(schedule.active)


def _learned(state: TargetState, schedule: Schedule) -> list[str]:
    interval = schedule.interval()
    interval.restore(unpack_pace(state.pace))
    wait = duration(interval.current)
    if schedule.minimum == schedule.maximum:
        return [f"Its min and max are both {wait}."]
    if state.polls == 1:
        reasons = [
            f"Nothing is learned yet, so it waits about its base of {duration(schedule.base)}."
        ]
    elif isinstance(interval, Cadence):
        changes, watched, is_busy = interval.evidence()
        seen = f"about {changes:.0f} change(s)" if changes >= 0.5 else "no change"
        reasons = [
            f"It has seen {seen} in the last {duration(watched)} of watching, so it waits {wait}."
        ]
        if is_busy:
            reasons.append("A recent change shortens that, since changes come in bursts.")
    else:
        changed = state.outcome == "changed"
        factor = interval.shrink if changed else interval.grow
        reasons = [
            f"It was {state.outcome}, so its interval was multiplied by {factor:g}, to {wait}."
        ]
    if interval.current in (schedule.minimum, schedule.maximum):
        reasons.append(f"That is its {'min' if interval.current == schedule.minimum else 'max'}.")
    if duration(state.delay) != wait:
        reasons.append(f"Jitter made it {duration(state.delay)}.")
    return reasons

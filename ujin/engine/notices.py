"""Decides when a target's sinks are told that it is failing, or that it has recovered."""

from ujin.engine.target import Target
from ujin.poll.base import PollResult
from ujin.store import SinkRef

#: By default a target is failing after this many missed polls in a row that span its `grace`.
_DEFAULT_MISSES = 3


def recipients(target: Target) -> tuple[SinkRef, ...]:
    """Return the sinks that get the target's next notice."""
    job = target.job
    if target.failure_announced and job.notify_failures is None:
        # If the job has no `notify` sink, an earlier `notify_failures` told all its sinks.
        return job.notice_sinks or job.outputs.sinks
    return job.notice_sinks


def is_due(target: Target, result: PollResult, now: float) -> bool:
    """Return whether `result`, which the target has not recorded yet, calls for a notice."""
    job = target.job
    if target.failure_announced:
        return result.succeeded and not result.missed
    if not (result.missed and job.notice_sinks):
        return False
    if job.notify_failures:
        return target.misses + 1 >= job.notify_failures
    failing_for = now - target.failing_since if target.misses else 0.0
    return target.misses + 1 >= _DEFAULT_MISSES and failing_for >= job.grace

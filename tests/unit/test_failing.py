"""A watch that cannot see says so: by a notice, and by the exit code of a sweep."""

from random import Random

import pytest

from tests.support import Clock, part
from ujin.adapt.holds import asked_wait
from ujin.engine import notices
from ujin.engine.target import Target
from ujin.errors import Held, PollError
from ujin.jobs.parse import Defaults, parse_target
from ujin.poll.base import PollResult
from ujin.store import Database, TargetState, TargetStore

NOW = 1_800_000_000


def seconds_until_notice(error, **keys):
    """Fail at each of a target's turns, as a daemon would give them. None if it is never told."""
    clock = Clock()
    keys = {"url": "http://127.0.0.1/", "sinks": [part("notify", urls="json://127.0.0.1/")]} | keys
    job = parse_target("site", keys, Defaults())
    target, began = Target(job, TargetState("id"), TargetStore(Database()), clock), clock.now
    for turn in range(100):
        held = (
            turn and error.retry_after and Held.held("host", began + error.retry_after - clock.now)
        )
        result = PollResult.failure(held or error)
        if notices.is_due(target, result, clock.now):
            return clock.now - began
        target.record(result, clock.now, Random(1))
        clock.now = target.next_due
    return None


def test_a_failure_is_told_after_three_turns_and_the_grace():
    assert 900 <= seconds_until_notice(PollError("HTTP 500")) < 1800
    assert seconds_until_notice(PollError("HTTP 500"), grace=0) == 5 + 10
    assert seconds_until_notice(PollError("HTTP 500"), notify_failures=2) == 5
    assert seconds_until_notice(PollError("HTTP 500"), notify_failures=0) is None


def test_a_long_hold_is_told_long_before_it_ends():
    assert 900 <= seconds_until_notice(PollError("HTTP 429", retry_after=86400)) < 1800


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {"Retry-After": NOW + 90}, 90),
        (429, {"Retry-After": (NOW + 90) * 1000}, 90),
        (429, {"Retry-After": NOW - 90}, 0),
        (503, {"Retry-After": 604800}, 86400),
        (403, {"Retry-After": 60}, 60),
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": NOW + 600}, 600),
        (403, {"X-RateLimit-Remaining": 4990, "X-RateLimit-Reset": NOW + 600}, None),
        (429, {"X-RateLimit-Remaining": "0.0", "X-RateLimit-Reset": "2027-01-15T08:05:00Z"}, 300),
        (429, {"RateLimit-Reset": 30}, 30),
        (403, {}, None),
        (404, {"Retry-After": 60}, None),
    ],
)
def test_the_wait_that_a_refusal_asks_for(status, headers, wait):
    sent = {name: str(value).encode() for name, value in headers.items()}
    assert asked_wait(status, sent.get, NOW) == wait

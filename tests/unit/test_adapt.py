import math
from email.utils import formatdate
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import Clock
from ujin.adapt import AdaptiveInterval, Backoff, Cadence, CircuitBreaker, TokenBucket
from ujin.adapt.backoff import parse_retry_after
from ujin.adapt.jitter import jittered
from ujin.adapt.schedule import Schedule, ScheduleConfig
from ujin.errors import ConfigError

DAY = 86400


def follow(cadence, changed, days, now=0.0):
    while now < days * DAY:
        now += cadence.next_interval(now, changed(now))
    return cadence.current


def test_the_first_interval_is_the_base_whatever_the_first_poll_found():
    assert Cadence(900, 60, DAY).next_interval(1e9, True) == pytest.approx(900)


def test_an_idle_target_settles_at_the_root_of_base_times_half_a_week():
    settled = follow(Cadence(900, 60, DAY), lambda now: False, days=60)
    assert settled == pytest.approx(math.sqrt(900 * 3.5 * DAY), rel=0.01)


def test_a_target_that_always_changes_reaches_the_minimum():
    assert follow(Cadence(900, 60, DAY), lambda now: True, days=0.2) == 60


def test_the_busy_hours_of_the_day_are_learned():
    cadence, now, polls = Cadence(900, 60, DAY), 0.0, [0] * 24
    last = now
    while now < 30 * DAY:
        changed = (now - 9.5 * 3600) // DAY > (last - 9.5 * 3600) // DAY
        last, now = now, now + cadence.next_interval(now, changed)
        polls[int(now // 3600) % 24] += 1
    assert polls[9] > 3 * polls[3]


@given(st.lists(st.tuples(st.floats(-1e7, 1e8), st.booleans()), max_size=40))
def test_cadence_keeps_its_bounds_and_its_state_however_the_clock_jumps(steps):
    cadence, now = Cadence(60, 5, 7200), 1.7e9
    for jump, changed in steps:
        now += jump
        copy = Cadence(60, 5, 7200)
        copy.restore(cadence.dump())
        assert 5 <= cadence.next_interval(now, changed) == copy.next_interval(now, changed) <= 7200


def test_the_multiplicative_rule():
    rule = AdaptiveInterval(100, 30, 200)
    steps = [rule.next_interval(0, changed) for changed in (False, False, True, True, True)]
    assert steps == pytest.approx([160, 200, 80, 32, 30])


@pytest.mark.parametrize(
    ("mode", "low", "high"),
    [
        ("proportional", 90, 110),
        ("full", 0, 100),
        ("equal", 50, 100),
        ("decorrelated", 50, 200),
        ("none", 100, 100),
    ],
)
def test_jitter_fills_its_range(mode, low, high):
    rng = Random(1)
    delays = [jittered(100, mode, rng, previous=100) for _ in range(500)]
    assert low <= min(delays) <= low + 3
    assert high - 3 <= max(delays) <= high


async def test_the_bucket_gives_its_burst_and_then_its_rate():
    clock = Clock(0)
    bucket = TokenBucket(2, 3, clock=clock)
    for _ in range(7):
        await bucket.acquire(sleep=clock.sleep)
    assert clock.now == 2
    assert not bucket.try_acquire()
    clock.now += 1000
    assert [bucket.try_acquire() for _ in range(4)] == [True, True, True, False]


def test_backoff_doubles_to_its_cap_and_yields_to_retry_after():
    backoff = Backoff(5, 30)
    assert [backoff.delay(n) for n in (1, 2, 3, 4, 5000)] == [5, 10, 20, 30, 30]
    assert backoff.delay(1, retry_after=120) == 120


def test_the_breaker_opens_half_opens_and_closes():
    clock = Clock()
    breaker = CircuitBreaker(clock=clock)
    states = []
    for _ in range(5):
        breaker.on_failure()
        states.append(breaker.state)
    assert states == ["closed"] * 4 + ["open"]
    clock.now += 300
    assert breaker.state == "half_open"
    breaker.on_failure()
    assert not breaker.allow()
    breaker.on_success()
    assert breaker.state == "closed"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (b"120", 120),
        (formatdate(1e9 + 90, usegmt=True), 90),
        ("Sun Sep  9 01:47:40 2001", 60),
        (formatdate(1e9 - 90, usegmt=True), 0),
        ("99999999999", DAY),
        ("soon", None),
        ("-5", None),
        ("nan", None),
        (None, None),
    ],
)
def test_retry_after(header, seconds):
    assert parse_retry_after(header, now=1e9) == seconds


@pytest.mark.parametrize(
    ("keys", "bounds"),
    [
        ({}, (60, 5, 3600)),
        ({"base": 1}, (1, 1, 3600)),
        ({"base": "1d"}, (DAY, 5, DAY)),
        ({"min": "2h"}, (60, 7200, 7200)),
        ({"base": "1h30m", "max": "500ms"}, (5400, 0.5, 0.5)),
        ({"base": 1, "min": 10}, (1, 10, 3600)),
    ],
)
def test_a_default_bound_gives_way_but_a_written_one_does_not(keys, bounds):
    schedule = ScheduleConfig.parse(keys).over(Schedule())
    assert (schedule.base, schedule.minimum, schedule.maximum) == bounds


@pytest.mark.parametrize(
    "keys", [{"min": 9, "max": 3}, {"base": 0}, {"base": "soon"}, {"base": "inf"}, {"base": True}]
)
def test_impossible_schedules_are_refused(keys):
    with pytest.raises(ConfigError, match=repr(next(iter(keys)))):
        ScheduleConfig.parse(keys).over(Schedule())


def test_either_factor_selects_the_multiplicative_rule():
    assert isinstance(Schedule().interval(), Cadence)
    rule = Schedule(grow=2).interval()
    assert (rule.grow, rule.shrink) == (2, 0.4)

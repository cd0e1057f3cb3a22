"""The `cron` and `once` schedules."""

import math
from datetime import datetime
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import Clock
from ujin.adapt.cron import next_tick
from ujin.adapt.schedule import ScheduleConfig
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.errors import ConfigError
from ujin.jobs.parse import Defaults, parse_target
from ujin.jobs.targets import Plan
from ujin.session.resources import Resources


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "zone", "ticks"),
    [
        ("*/20 9-10 * * *", "UTC", ["2026-01-01T10:20Z", "2026-01-01T10:40Z", "2026-01-02T09:00Z"]),
        ("0 0 * * 7", "Asia/Tokyo", ["2026-01-01T00:00+09", "2026-01-04T00:00+09"]),
        ("0 0 * * sat-sun", "UTC", ["2026-01-03T00:00Z", "2026-01-04T00:00Z"]),
        ("0 0 13 * 5", "UTC", ["2026-01-09T00:00Z", "2026-01-13T00:00Z", "2026-01-16T00:00Z"]),
        # The hour that is left out, and the hour that comes twice.
        ("30 2 * * *", "Europe/Paris", ["2026-03-28T02:30+01", "2026-03-29T03:00+02"]),
        ("30 2 * * *", "Europe/Paris", ["2026-10-25T02:30+02", "2026-10-26T02:30+01"]),
        ("30 2 * * *", "Europe/Paris", ["2026-10-25T02:10+01", "2026-10-26T02:30+01"]),
        ("30 * * * *", "Europe/Paris", ["2026-10-25T02:30+02", "2026-10-25T02:30+01"]),
    ],
)
def test_ticks(cron, zone, ticks):
    cron = ScheduleConfig.parse({"cron": cron}).cron
    assert [next_tick(cron, zone, at(tick)) for tick in ticks[:-1]] == list(map(at, ticks[1:]))


@given(st.lists(st.text("*,-/015L#", min_size=1, max_size=5), min_size=5, max_size=5))
def test_any_expression_has_a_next_tick_or_a_config_error(fields):
    try:
        cron = ScheduleConfig.parse({"cron": " ".join(fields)}).cron
    except ConfigError as error:
        cron = str(error)
    assert "bad value for 'cron'" in cron or 1e9 < next_tick(cron, "Europe/Paris", 1e9) < math.inf


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cron": "* * * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 31 2 *"}, "bad day-of-month"),
        ({"timezone": "Paris"}, "should be a time zone"),
        ({"timezone": "../etc"}, "should be a time zone"),
        ({"timezone": "Europe"}, "should be a time zone"),
    ],
)
def test_bad_keys(keys, message):
    with pytest.raises(ConfigError, match=message):
        ScheduleConfig.parse(keys)


async def sweep_due(clock, argv=("true",), **keys):
    """As `ujin sweep --due`. Gives whether the target was polled, and its next time."""
    poller = Poller(Resources.learning("state.db", Options.load()), clock=clock, rng=Random(1))
    job = parse_target("command", {"argv": list(argv), **keys}, Defaults())
    async with poller.open():
        await poller.load(Plan([job], path=Path("targets.yaml")))
        await poller.sweep(due := poller.due())
    return bool(due), poller.target_set.targets[job.key].next_due


async def test_cron_waits_for_its_time_and_makes_up_missed_runs_once():
    clock = Clock(at("2026-01-01T08:00Z"))
    assert await sweep_due(clock, cron="0 9 * * *") == (False, at("2026-01-01T09:00Z"))
    clock.now = at("2026-01-05T15:00Z")
    assert await sweep_due(clock, cron="0 9 * * *") == (True, at("2026-01-06T09:00Z"))
    assert await sweep_due(clock, cron="0 9 * * *") == (False, at("2026-01-06T09:00Z"))
    assert await sweep_due(clock, cron="0 10 * * *") == (False, at("2026-01-06T10:00Z"))
    assert await sweep_due(clock, mode="cron") == (False, at("2026-01-05T15:01Z"))


async def test_once_is_not_repeated_unless_it_failed_and_has_been_edited():
    clock, argv = Clock(), ["cat", "x"]
    assert await sweep_due(clock, argv, mode="once") == (True, math.inf)
    Path("x").touch()
    assert await sweep_due(clock, argv, mode="once") == (False, math.inf)
    assert await sweep_due(clock, argv, mode="once", timeout_secs=5) == (True, math.inf)
    assert await sweep_due(clock, argv, mode="once", timeout_secs=6) == (False, math.inf)
    assert (await sweep_due(clock, argv))[0]

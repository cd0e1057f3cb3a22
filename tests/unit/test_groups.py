"""Weekly windows, settings by tag, and the net change that a digest tells."""

import json
from datetime import datetime
from functools import reduce
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.adapt.windows import next_active
from ujin.config.environment import Options
from ujin.diff import diff_values
from ujin.diff.net import net_diff
from ujin.errors import ConfigError
from ujin.jobs.targets import parse_targets

BERLIN = ZoneInfo("Europe/Berlin")
URL = "http://site.test/"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def jobs(*targets, **top):
    return parse_targets(json.dumps(top | {"targets": targets}), "t", Options()).jobs


def site(key="it", **keys):
    return {"site": {"url": URL + key, "key": key} | keys}


@pytest.mark.parametrize(
    ("windows", "now", "expected"),
    [
        (["mon-fri 09:00-17:00"], "2026-03-25 12:00", "2026-03-25 12:00"),
        (["mon-fri 09:00-17:00"], "2026-03-25 17:00", "2026-03-26 09:00"),
        (["mon-fri 09:00-17:00"], "2026-03-27 18:00", "2026-03-30 09:00"),  # the clocks change
        (["fri 22:00-06:00"], "2026-03-28 05:00", "2026-03-28 05:00"),
        (["Saturday, sun"], "2026-03-25 12:00", "2026-03-28 00:00"),
        (["sat-mon 8:00\u201324:00", "12:30-13:00"], "2026-03-25 08:00", "2026-03-25 12:30"),
    ],
)
def test_the_next_active_time(windows, now, expected):
    assert next_active(windows, "Europe/Berlin", at(now)) == at(expected)


@given(st.integers(1_700_000_000, 1_800_000_000), st.integers(0, 6), st.integers(4, 20))
def test_the_next_active_time_is_in_the_window_and_within_a_week(now, weekday, hour):
    window = f"{['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'][weekday]} {hour}:00-{hour + 2}:00"
    found = next_active([window], "Europe/Berlin", now)
    local = datetime.fromtimestamp(found, BERLIN)
    assert (local.weekday(), local.hour - hour) in ((weekday, 0), (weekday, 1))
    assert 0 <= found - now < 7 * 86400
    assert found == now or (local.hour, local.minute) == (hour, 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"active": "weekdays"}, "mon-fri 09:00-17:00"),
        ({"active": "mon 09:00-09:00"}, "two different times"),
        ({"active": "25:00-26:00"}, "two different times"),
        ({"cron": "0 8 * * *", "base": "5m"}, "would ignore 'base'"),
        ({"cron": "0 8 * * *", "active": "mon"}, "would ignore 'active'"),
        ({"tags": [""]}, "tags"),
        ({"sinks": [{"notify": {"urls": "json://h.test", "digest": "daily"}}]}, "such as 1h"),
        ({"sinks": [{"notify": {"urls": "json://h.test", "digest": "8 * *"}}]}, "five fields"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ConfigError, match=message):
        jobs(site(**keys))


def test_a_cron_target_may_stand_under_adaptive_defaults():
    [job] = jobs(site(cron="0 8 * * *"), defaults={"base": "5m", "active": "mon-fri"})
    assert job.schedule.next_active(at("2026-03-28 08:00")) == at("2026-03-28 08:00")


def test_a_target_s_own_keys_beat_its_tags_which_beat_the_defaults():
    defaults = {"base": "1h", "ignore": "^Ad", "headers": {"X-Team": "red", "Accept": "*/*"}}
    tags = {
        "news": {"base": "5m", "exclude": ".promo", "sinks": [{"jsonl": {"path": "news.jsonl"}}]},
        "off": {"enabled": False},
    }
    plain, news, own, command = jobs(
        site("plain"),
        site("news", tags=["news", "off"]),
        site("own", tags="news", base="1m", ignore="^Seen", headers={"x-team": "blue"}),
        {"command": {"argv": ["true"], "tags": "news"}},
        defaults=defaults,
        tags=tags,
    )
    assert [job.schedule.base for job in (plain, news, own, command)] == [3600, 300, 60, 300]
    assert [job.enabled for job in (plain, news, own)] == [True, False, True]
    assert [len(job.outputs.sinks) for job in (plain, news, command)] == [0, 1, 1]
    config = own.pollable().config
    assert (config.ignore, config.exclude) == (("^Ad", "^Seen"), (".promo",))
    assert config.headers == {"Accept": "*/*", "x-team": "blue"}


def test_a_slip_in_a_tag_s_settings_is_found_though_no_target_has_the_tag():
    with pytest.raises(ConfigError, match=r"the tag 'news'.*did you mean 'base'"):
        jobs(site(), tags={"news": {"bsae": "5m"}})


def net(versions):
    return reduce(net_diff, (diff_values(old, new) for old, new in pairwise(versions)))


@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1), min_size=3, max_size=5))
def test_the_net_change_of_a_text_turns_its_first_lines_into_its_last(versions):
    diff, lines = net(["\n".join(lines) for lines in versions]), [*versions[0]]
    for line in diff["removed"]:
        lines.remove(line)
    assert sorted(lines + diff["added"]) == sorted(versions[-1])


PRICES = st.dictionaries(st.sampled_from(["pot", "mug", "urn"]), st.integers(1, 3), min_size=1)


@given(st.lists(PRICES, min_size=3, max_size=5))
def test_the_net_change_of_records_is_the_diff_of_the_first_and_the_last(versions):
    lists = [[{"id": name, "price": price} for name, price in one.items()] for one in versions]
    diff, prices = net(lists), dict(versions[0])
    for record in diff["removed"]:
        assert prices.pop(record["id"]) == record["price"]
    for change in diff["changed"]:
        assert prices[change["key"]] == change["old"] != change["new"]
        prices[change["key"]] = change["new"]
    assert prices | {record["id"]: record["price"] for record in diff["added"]} == versions[-1]

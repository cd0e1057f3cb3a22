"""The cache, in memory and in the database, and cooldowns."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import Clock
from ujin.cache import Cache, Cooldowns
from ujin.store import Database
from ujin.store.migrations import APPLICATION_ID, MIGRATIONS


def test_the_least_recently_used_entry_goes_first():
    cache = Cache(2)
    cache.put("a", 0)
    cache.put("b", 1)
    assert cache.get("a") == 0
    cache.put("c", 2)
    assert cache.items() == [("a", 0), ("c", 2)]


def test_an_entry_ages_from_when_it_was_put_and_not_from_its_last_use():
    clock = Clock(0)
    cache = Cache(ttl_secs=10, clock=clock)
    cache.put("old", 1)
    clock.now = 9
    cache.put("new", 2)
    assert cache.get("old") == 1
    clock.now = 10
    assert (cache.get("old"), cache.get("new"), cache.stats()["entries"]) == (None, 2, 1)


def test_bytes_are_bounded_and_a_replaced_value_counts_once():
    cache = Cache(max_bytes=5, size_of=len)
    for key, value in [("a", "12"), ("b", "123"), ("b", "456")]:
        cache.put(key, value)
    assert cache.items() == [("a", "12"), ("b", "456")]
    cache.put("c", "7")
    assert cache.items() == [("b", "456"), ("c", "7")]
    with pytest.raises(ValueError, match="needs size_of"):
        Cache(max_bytes=5)


async def test_caches_that_share_a_database_keep_their_own_bounds():
    clock, database = Clock(0), Database()

    def cache(name, max_entries, ttl_secs=100):
        return Cache(max_entries, ttl_secs=ttl_secs, database=database, name=name, clock=clock)

    values = {"a": ["é"], "b": "long" * 1000}
    for key, value in values.items():
        await cache("all", None).save(key, value)
        await cache("one", 1).save(key, value)
    assert {key: await cache("all", None).load(key) for key in values} == values
    assert [await cache("one", 1).load(key) for key in values] == [None, values["b"]]
    clock.now = 50
    assert await cache("all", None, ttl_secs=50).load("a") is None
    clock.now = 100
    assert await cache("all", None, ttl_secs=500).load("a") is None


async def test_a_broken_database_costs_only_the_stored_copy(caplog):
    Path("cache.db").write_text("This is no database. " * 10)
    cache = Cache(database=Database("cache.db"))
    await cache.save("a", 1)
    assert (await cache.load("a"), await cache.load("b")) == (1, None)
    assert "cannot use the database" in caplog.text


async def test_the_details_of_format_3_are_still_read():
    with closing(sqlite3.connect("old.db")) as old, old:
        for statement in (statement for step in MIGRATIONS[:3] for statement in step):
            old.execute(statement)
        old.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        old.execute("PRAGMA user_version = 3")
        rows = [("kept", 9e9, '{"id": "UC1"}'), ("expired", 1, "{}")]
        old.executemany("INSERT INTO details VALUES (?, ?, ?)", rows)
    with closing(Database("old.db")) as database:
        cache = Cache(ttl_secs=3600, database=database, name="details")
        assert (await cache.load("kept"), await cache.load("expired")) == ({"id": "UC1"}, None)


def test_a_rest_doubles_up_to_its_limit_until_a_success():
    clock, waits = Clock(0), []
    cooldowns = Cooldowns(60, 480, clock=clock)
    for _ in range(5):
        assert (cooldowns.failed("host"), cooldowns.failed("host")) == (True, False)
        waits.append(cooldowns.remaining("host"))
        clock.now += waits[-1]
    assert waits == [60, 120, 240, 480, 480]
    cooldowns.succeeded("host")
    cooldowns.failed("host")
    assert (cooldowns.remaining("host"), cooldowns.remaining("other")) == (60, 0)

"""The logic of UJIN_INCREMENTAL that needs no crawl: the ledger, alarms, the budget and guesses."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.incremental.alarms import Alarms, Tally
from ujin.incremental.budget import Budget, learn, set_pace
from ujin.incremental.identity import Identifier, is_scrape_time
from ujin.incremental.ledger import Ledger
from ujin.incremental.options import IncrementalOptions, arguments_hash
from ujin.incremental.sitemaps import is_over, sample_size
from ujin.store import Database
from ujin.store.spider_items import Removal, SpiderItems
from ujin.store.spider_pages import PageRow
from ujin.store.spider_states import SpiderState

NOW = datetime(2025, 3, 1, 12, tzinfo=UTC).timestamp()


def play(database, records, *, is_killed=False, key=(), ignored=None, pages=None):
    """One run: the status of each record, those that were exported, and the removed ones."""
    state = SpiderState.begin(database, "spider")
    ledger, store = Ledger(state, state.run, Identifier(key, ignored)), SpiderItems(state)
    statuses, exported = [], []
    for record, page in zip(records, pages or ["page"] * len(records), strict=True):
        sighting = ledger.record(record, page, NOW)
        statuses.append(sighting.status)
        if sighting.status in ("new", "changed"):
            store.offer(sighting.row)
            exported.append(record)
    changes = [] if is_killed else store.changes(Removal(state.run), 0, 1000, True)
    store.confirm(changes)
    return statuses, exported, [old for _, old, new in changes if new is None and old]


@given(
    st.lists(st.tuples(st.dictionaries(st.integers(0, 3), st.integers(0, 2)), st.booleans())),
    st.sampled_from([(), ("id",)]),
)
def test_a_reader_who_applies_every_export_ends_with_what_the_site_has(runs, key):
    database, copy = Database(), {}
    for prices, is_killed in runs:
        records = [{"id": n, "price": price} for n, price in prices.items()]
        _, exported, removed = play(database, records, is_killed=is_killed, key=key)
        copy |= {record["id"]: record["price"] for record in exported}
        for record in removed:
            del copy[record["id"]]
        assert copy == prices or (is_killed and copy.items() >= prices.items())


RECORDS = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["url", "name", "x"], st.sampled_from("ab"))
)


@given(st.lists(RECORDS.filter(bool)), st.lists(RECORDS.filter(bool)))
def test_whatever_the_keys_just_the_items_that_differ_are_exported(before, after):
    database = Database()
    play(database, before)
    _, exported, removed = play(database, after)
    assert exported == [r for n, r in enumerate(after) if r not in before + after[:n]]
    assert all(record in before and record not in after for record in removed)
    assert play(database, after)[1:] == ([], [])


def test_items_that_share_their_pages_url_are_told_apart():
    database, quotes = Database(), [{"url": "/", "text": text, "by": "Ann"} for text in "abc"]
    play(database, quotes)
    later = [quotes[0] | {"text": "d"}, quotes[1] | {"by": "Bo"}, quotes[2]]
    assert play(database, later) == (["new", "changed", "unchanged"], later[:2], quotes[:1])


def test_a_given_key_pairs_what_a_guess_cannot():
    old = [{"shop": shop, "code": 1, "note": shop + "1"} for shop in "ab"]
    new = [record | {"note": "later"} | {"shop": record["shop"]} for record in old]
    for records in (old, new):
        for record in records:
            record["url"] = f"/?session={record['note']}{record['shop']}"
    guessing, keyed = Database(), Database()
    play(guessing, old), play(keyed, old, key=("shop", "code"))
    assert play(guessing, new)[::2] == (["new", "new"], old)
    assert play(keyed, new, key=("shop", "code"))[::2] == (["changed", "changed"], [])


def test_an_item_on_two_pages_is_not_removed_with_one_of_them():
    database, kettle = Database(), {"id": 1, "name": "Kettle"}
    play(database, [kettle | {"in": "Home"}, kettle | {"in": "Sale"}], pages=["home", "sale"])
    assert play(database, [kettle | {"in": "Home"}], pages=["home"]) == (["unchanged"], [], [])


def test_the_guesses_see_through_an_item_loaders_lists():
    database = Database()
    play(database, [{"sku": ["a"], "price": [1], "when": [NOW - 1]}])
    later = [{"sku": ["a"], "price": [price], "when": [NOW]} for price in (1, 2)]
    assert [play(database, [one], pages=["moved"])[0] for one in later] == [
        ["unchanged"],
        ["changed"],
    ]


def test_editing_the_key_or_the_ignored_fields_exports_nothing():
    database = Database()
    play(database, [{"id": 1, "sku": "a", "views": 1}])
    found = play(database, [{"sku": "a", "id": 1, "views": 2}], key=("sku",), ignored=("views",))
    assert found == (["unchanged"], [], [])


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("scraped_at", "2020-01-01", True),
        ("dateCrawled", "today", True),
        ("ts", NOW - 50.5, True),
        ("ts", int(NOW * 1000) - 5, True),
        ("when", "2025-03-01T11:59:59Z", True),
        ("when", "2025-03-01 11:59:30.250000", True),
        ("updated_at", "2025-03-01T11:59:30Z", False),
        ("updated_at", "2025-03-01T11:00:00.250000Z", False),
        ("ends_at", "2025-03-01T12:00:05Z", False),
        ("date", "2025-03-01", False),
        ("when", "2025-13-45T99:99:99", False),
        ("job_id", 12, False),
    ],
)
def test_the_time_of_the_scrape_is_told_from_a_time_that_the_site_gives(name, value, expected):
    assert is_scrape_time(name, value, NOW - 60, NOW) is expected


def tally(*groups):
    found = Tally()
    for count, record in groups:
        for _ in range(count):
            found.add(record, ())
    return found


FULL, BLANK, REVIEW = {"price": 0, "tag": "a"}, {"price": " ", "tag": "a"}, {"stars": 3}


@pytest.mark.parametrize(
    ("before", "now", "is_whole", "expected"),
    [
        ([(100, FULL)], [(50, FULL)], True, None),
        ([(100, FULL)], [(49, FULL)], True, "49 items"),
        ([(100, FULL)], [(5, FULL)], False, None),
        ([(4, FULL)], [(1, FULL)], True, None),
        ([(4, FULL)], [], True, "0 items"),
        ([], [], True, None),
        ([(100, FULL)], [(60, FULL), (40, BLANK)], True, None),
        ([(100, FULL)], [(5, FULL), (15, BLANK)], False, "'price' is empty in 15 of 20"),
        ([(80, FULL), (20, BLANK)], [(100, BLANK)], True, None),
        ([(80, FULL), (20, REVIEW)], [(80, FULL)], True, "no item has the field 'stars'"),
        ([(20, FULL)], [(20, FULL), (200, REVIEW)], True, None),
    ],
)
def test_alarms(before, now, is_whole, expected):
    last = tally(*before)
    messages = Alarms(tally(*now), last, [last.items]).messages(is_whole=is_whole)
    assert [expected in message for message in messages] == [True] * bool(expected)


def test_one_large_run_does_not_make_the_next_a_collapse():
    alarms = Alarms(tally((100, FULL)), tally((900, FULL)), [100, 110, 900])
    assert alarms.messages(is_whole=True) == []


@given(st.integers(1, 12), st.permutations(range(20)), st.integers(0, 8))
def test_a_budget_is_spent_in_full_and_never_passed(limit, order, new):
    ranked = [(str(n), n % 5 == 0) for n in range(new, 20)][:limit]
    budget, granted = Budget(limit, ranked), set()
    queue = list(map(str, order))
    while queue or (queue := budget.release()):
        if budget.must_wait(key := queue.pop()):
            budget.wait(key, key)
        elif budget.take(key, is_urgent=int(key) < new):
            granted.add(key)
    assert len(granted) == limit
    assert granted >= {key for key, _ in ranked[: limit // 4]}


def test_a_page_that_never_changes_still_has_its_turn_beside_one_that_always_does():
    busy, quiet, turns = PageRow("busy", ""), PageRow("quiet", ""), []
    for run in range(1, 2000):
        page = max(busy, quiet, key=lambda page: (run - page.tried) * page.pace)
        learn(page, run)
        page.changes += page is busy
        set_pace(page)
        turns.append(page.key)
    assert 3 <= turns[-100:].count("quiet") <= 10


def test_a_lastmod_is_believed_only_once_its_day_or_second_is_over():
    now = datetime.fromtimestamp(NOW, UTC)
    stamps = ["02-27T00:00:00", "03-01T00:00:00", "03-01T11:00:00", "03-01T12:00:00"]
    assert [is_over(f"2025-{stamp}Z", now) for stamp in stamps] == [True, False, True, False]
    assert [*map(sample_size, (0, 3, 300, 5000, 10**6))] == [0, 1, 10, 100, 1000]


def test_fields_are_a_list_json_or_names_with_commas():
    for value in (["a", "b.c"], '["a", "b.c"]', "a, b.c"):
        assert IncrementalOptions.load({"UJIN_ITEM_KEY": value}).item_key == ("a", "b.c")
    assert IncrementalOptions.load({"UJIN_IGNORE_FIELDS": []}).ignore_fields == ()


def test_arguments_have_one_hash_in_every_job():
    first, second = ({"tags": {*"abc"}, "client": object(), "_job": job} for job in "12")
    assert arguments_hash((), first) == arguments_hash((), second) != arguments_hash((), {})

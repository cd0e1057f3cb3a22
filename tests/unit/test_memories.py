"""A bounded memory never forgets what its source lists, or has just listed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.test_feeds import entry, news
from tests.unit.test_transforms import deduped
from ujin.diff import entries


def records(start, stop):
    return [{"id": n} for n in range(start, stop)]


def listing(start, stop):
    return [entry(f"id-{n}", f"/{n}", f"Title {n}") for n in range(start, stop)]


async def test_dedupe_of_a_list_that_is_longer_than_its_memory():
    left = await deduped({"key": "id"}, records(0, 5000), records(0, 5001), [], records(0, 5002))
    assert left[1:] == [[{"id": 5000}], None, [{"id": 5001}]]


@pytest.mark.parametrize("between", [[(50, 100)], [(n, n + 2) for n in range(50, 90, 2)]])
async def test_dedupe_of_a_list_that_comes_back(between):
    spans = (0, 50), *between, (0, 50)
    left = await deduped({"key": "id", "max": 5}, *(records(*span) for span in spans))
    assert left[-1] is None


async def test_dedupe_still_forgets():
    lists = (records(start, start + 10) for start in (0, 10, 20, 0))
    assert (await deduped({"key": "id", "max": 5}, *lists))[-1] == records(0, 10)
    assert await deduped({"max": 1}, *"aaba") == ["a", None, "b", "a"]


def test_a_long_feed_that_is_empty_or_short_and_comes_back():
    whole, short = listing(0, 6000), [listing(n, n + 2) for n in range(6000, 6010, 2)]
    assert news(whole, [], whole, *short, whole) == [[], [], *[[0, 1]] * 5, []]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 20)), max_size=12))
def test_the_memory_of_a_feed_is_bounded_and_holds_the_last_two_versions(spans):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entries, "REMEMBERED", 3)
        seen, before = [], []
        for start, length in spans:
            now = listing(start, start + length)
            seen = entries.sift(now, seen)[1]
            assert set(seen) >= {*now, *before}
            assert len(seen) <= 2 * 20 + 3 + 1
            before = now

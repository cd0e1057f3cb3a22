import asyncio
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import (
    Clock,
)
from ujin.adapt.caps import RateCaps
from ujin.crawl.folder import path_of
from ujin.crawl.scope import CrawlScope
from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.errors import ConfigError
from ujin.extract.urls import page_key


@given(st.lists(st.floats(0, 30), max_size=40), st.integers(1, 9))
def test_no_minute_has_more_than_its_cap(pauses, most):
    clock, times = Clock(0.0), []

    async def main():
        caps = RateCaps(2, most, None, clock=clock, sleep=clock.sleep)
        for pause in pauses:
            clock.now += pause
            await caps.wait()
            times.append(clock.now)

    asyncio.run(main())
    assert all(b - a > 0.499 for a, b in pairwise(times))
    assert all(b - a > 59.999 for a, b in zip(times, times[most:], strict=False))


def test_scores():
    keys = {
        "urls": ["https://a.test/"],
        "keywords": "spring tide",
        "domain_map": {"b.test": 0.9},
        "blocked_domains": "c.test",
    }
    scope = CrawlScope(CrawlSpec.parse(keys | {"include_external": True}), CrawlOptions(), 1, 2025)
    urls = ["www.a.test/x", "a.test/1/2/3/4", "a.test/Spring-Tides", "d.test/", "news.b.test/"]
    assert [scope.score(f"https://{url}") for url in urls] == [0.5, 0.44, 1.0, 0.3, 0.9]
    assert [
        scope.admits(f"https://{url}")
        for url in ("x.c.test/", "a.test/2099/01", "a.test/calendar/2099/01")
    ] == [False, True, False]


def test_the_spellings_of_one_page_and_a_bad_order():
    spellings = [
        "http://A.test/d/?b=1&a=%7E",
        "https://www.a.test:443/d/index.html?a=~&utm_x=1&b=1#c",
        "http://a.test/d;jsessionid=1?a=~&b=1&PHPSESSID=2",
    ]
    assert len(set(map(page_key, spellings))) == 1
    with pytest.raises(ConfigError, match="needs 'url_level'"):
        CrawlSpec.parse({"urls": ["http://a/"], "scrape_method": "url_level"})


@given(st.lists(st.text("aA/.%2eF?\\ é", max_size=12), min_size=2, max_size=2))
def test_each_page_has_a_file_of_its_own_inside_the_folder(paths):
    urls = [f"http://a.test:81/{path}" for path in paths]
    files = [path_of(page_key(url)) for url in urls]
    assert all(Path("/out", file).resolve().is_relative_to("/out/a.test_81") for file in files)
    assert (str(files[0]).lower() == str(files[1]).lower()) == (
        page_key(urls[0]) == page_key(urls[1])
    )

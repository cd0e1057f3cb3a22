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
from ujin.crawl.folder import Folder, checksum, file_text, path_of
from ujin.crawl.relinking import relink
from ujin.crawl.scope import CrawlScope
from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.errors import ConfigError
from ujin.extract.markdown import extract_markdown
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


FILES = {
    "http://a.test/": "a.test/index.md",
    "http://a.test/d/me": "a.test/d/me.md",
    "http://a.test/d/f(x": "a.test/d/f_x.md",
    "http://a.test/g(x)": "a.test/é.md",
    "http://b.test/z": "b.test/z.md",
}


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<a href=/ title=T>home</a>", '[home](../index.md "T")'),
        ("<a href='//b.test/z#part'>z</a>", "[z](../../b.test/z.md#part)"),
        ("<a href='#part'>up</a> <a href=me>me</a>", "[up](#part) [me](me.md)"),
        ("<a href='f(x'>f</a> <a href='/g(x)'>g</a>", "[f](f_x.md) [g](../%C3%A9.md)"),
        ("<a href=http://a.test/>http://a.test/</a>", "[http://a.test/](../index.md)"),
        ("<a href=/><img src=me alt=i></a>", "[![i](http://a.test/d/me)](../index.md)"),
        ("<a href=/><code>a`b</code></a>", "[``a`b``](../index.md)"),
        ("<a href=/elsewhere>not crawled</a>", None),
        ("<p>[text](http://a.test/) &lt;http://a.test/&gt;", None),
        ("<code>[a](http://a.test/) `</code>", None),
        ("<ul><li><pre>[a](http://a.test/)\n```\n[a](http://a.test/)</pre></ul>", None),
        ("<blockquote><pre>`\n[a](http://a.test/)</pre></blockquote>", None),
    ],
)
def test_links_to_crawled_pages_become_relative_and_nothing_else_does(html, expected):
    markdown = extract_markdown(f"{html}<p><a href=/>end</a>", "http://a.test/d/me")
    first = expected or markdown.rpartition("\n\n")[0]
    assert relink(markdown, "a.test/d/me.md", FILES.get) == f"{first}\n\n[end](../index.md)"


@given(st.lists(st.sampled_from([*"`\n\\![]()<> -", "```", "http://a.test/x"])).map("".join))
def test_markdown_with_no_link_to_a_crawled_page_stays_as_it_is(markdown):
    assert relink(markdown, "a.test/index.md", FILES.get) == markdown


@given(
    st.text(), st.text(), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"])
)
def test_a_file_is_recognised_however_it_is_saved_again(title, markdown, newline, encoding):
    facts = {"url": "http://a.test/", "title": title, "depth": 1, "score": 0.5}
    text = file_text(facts, markdown.replace("\r", ""))
    Path("page.md").write_text(text, encoding, newline=newline)
    assert Folder(Path()).read("page.md") == ("http://a.test/", checksum(text))
    assert checksum(text) == checksum(file_text(facts | {"depth": 2}, markdown.replace("\r", "")))
    assert checksum(text) != checksum(text + "depth: 2\n")

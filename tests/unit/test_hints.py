"""What a source says of its own freshness, and a feed that is read as a sitemap."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import Clock, feed
from ujin.adapt.freshness import feed_ttl, max_age
from ujin.config.environment import Options
from ujin.engine.target import Target
from ujin.errors import PollError
from ujin.jobs.parse import Defaults, parse_target
from ujin.poll.base import PollResult
from ujin.sources.sitemap import SitemapEntry, parse_sitemap, parse_within
from ujin.store import Database, TargetState, TargetStore


@pytest.mark.parametrize(
    ("header", "age", "seconds"),
    [
        (b"public, Max-Age=600", b"100", 500),
        (b'max-age="60"', b"soon", 60),
        (b"max-age=600,max-age=5", None, 5),
        (b"max-age=60", b"900", 0),
        (b"max-age=600, no-cache", None, 0),
        (b"s-maxage=600", None, None),
        (b"max-age=-1", None, None),
        (b"max-age=" + b"9" * 5000, None, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_max_age(header, age, seconds):
    assert max_age(header, age) == seconds


def test_only_the_channels_own_ttl_counts():
    assert feed_ttl(b"<rss><channel><ttl> 30 </ttl><item/></channel></rss>") == 1800
    assert feed_ttl(feed("<description><![CDATA[<ttl>30</ttl>]]></description>").body.encode()) == 0


@given(st.floats(0, 1e12), st.floats(0, 1e12))
def test_a_hint_only_lengthens_a_wait_and_never_past_max(age, ttl):
    keys = {"url": "http://127.0.0.1/", "base": 60, "min": 30, "max": 900, "jitter": "none"}
    job, clock = parse_target("rss", keys, Defaults()), Clock(0.0)
    target = Target(job, TargetState("id"), TargetStore(Database()), clock)
    target.record(PollResult(max_age=age, feed_ttl=ttl), 0.0, Random(1))
    assert target.next_due == min(900, max(target.delay, age, ttl))
    assert target.interval.current < 100
    target.record(PollResult.failure("HTTP 500"), 0.0, Random(1))
    assert target.next_due == 30


def test_rss_and_atom_are_sitemaps():
    rss = feed(
        "<title>A</title><link>/a?x=1&y=2</link><pubDate>Tue, 02 Jan 2024 10:00:00 GMT</pubDate>",
        "<guid>http://a.test/b</guid>",
        "<guid isPermaLink='false'>http://a.test/no-page</guid><link>javascript:go()</link>",
    ).body.encode()
    assert parse_sitemap(rss, "http://a.test/").entries == [
        SitemapEntry("http://a.test/a?x=1&y=2", "2024-01-02T10:00:00Z", "A"),
        SitemapEntry("http://a.test/b"),
    ]
    atom = (
        b"<feed xmlns='http://www.w3.org/2005/Atom'><link href='/'/><entry>"
        b"<link rel='edit' href='/edit'/><link href='/c'/><published>2020-01-01</published>"
        b"<updated>2024-03-04T05:06:07Z</updated></entry></feed>"
    )
    assert parse_sitemap(atom, "http://a.test/").entries == [
        SitemapEntry("http://a.test/c", "2024-03-04T05:06:07Z")
    ]
    with pytest.raises(PollError, match="UJIN_MAX_SITEMAP_ENTRIES"):
        parse_within(rss, "", Options(max_sitemap_entries=2))

"""`ScrapeService`: the chain, the cache and the cooldown; and the `scrape` source kind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.errors import Broken, ConfigError
from ujin.scrape import ScrapeConfig
from ujin.scrape.paging import Cursor
from ujin.sources import SitemapEntry, parse_sitemap


def test_the_config_reads_its_variables(monkeypatch):
    monkeypatch.setenv("SCRAPER_USER_AGENT", "mine")
    monkeypatch.setenv("UJIN_LEARN_STRATEGY", "on")
    assert ScrapeConfig.from_env() == ScrapeConfig(user_agent="mine", learn_strategy=True)


def test_a_news_sitemap_with_the_usual_faults():
    body = """\n <?xml version="1.0"?><urlset xmlns:n="x" xmlns:i="y"><url><i:image><i:loc>/i.jpg</i:loc></i:image>
    <loc> /a?b=1&c=2 </loc><n:news><n:title><![CDATA[Q&A]]></n:title>
    <n:publication_date>2025-01-15</n:publication_date></n:news></url><url><loc>file:///x</loc></url>"""
    entry = SitemapEntry("https://example.com/a?b=1&c=2", "2025-01-15T00:00:00Z", "Q&A")
    assert parse_sitemap(body.encode(), "https://example.com/").entries == [entry]


@given(
    st.lists(
        st.sampled_from(
            [b"<urlset>", b"<url>", b"<loc>", b"/a", b"&", b"\x1f\x8b", b"\xff", b"</url>"]
        )
    )
)
def test_any_body_is_a_sitemap_or_broken(parts):
    try:
        urls = [entry.url for entry in parse_sitemap(b"".join(parts), "http://a/").entries]
    except Broken:
        urls = []
    assert all(url.startswith("http://a/") for url in urls)


@given(st.integers(0, 10**6), st.text("0123456789abcdef"), st.text())
def test_cursors(offset, mark, junk):
    assert Cursor.parse(str(Cursor(offset, mark))) == (offset, mark)
    with pytest.raises(ConfigError, match="malformed"):
        Cursor.parse(f"!{junk}")

"""Watchlists, and the feed reader over the same sources and items."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt

from tests.integration.test_history import cli
from tests.support import DATA
from ujin.sources.opml import Outline, parse_opml, write_opml
from ujin.watchlists import reports
from ujin.watchlists.filters import Filters

ITEM = {
    "title": "Tides in the rain",
    "summary": "By the café",
    "author": "Ann Lee",
    "published": "2025-01-15T20:00:00Z",
}


@pytest.mark.parametrize(
    ("filters", "status"),
    [
        ([], "ingested"),
        ([("keyword", "include", "ai")], "filtered"),
        ([("keyword", "include", ["tide", "moon"])], "ingested"),
        ([("keyword", "include", {"keywords": ["tide", "moon"], "match": "all"})], "filtered"),
        ([("keyword", "include", "tide"), ("author", "exclude", "lee")], "filtered"),
        ([("all", "exclude", None), ("regex", "include", "CAFÉ$")], "filtered"),
        (
            [("all", "exclude", None), ("regex", "include", {"pattern": "CAFÉ$", "flags": "i"})],
            "ingested",
        ),
        ([("all", "include", None), ("keyword", "include", "moon")], "ingested"),
        ([("date_range", "include", {"since": "2025-01-01", "until": "2025-01-15"})], "ingested"),
        ([("date_range", "include", {"max_age_days": 7})], "filtered"),
        ([("keyword", "flag", "moon")], "ingested"),
    ],
)
def test_filters(filters, status):
    rules = Filters.parse(
        {"filters": [dict(zip(("type", "action", "value"), one, strict=True)) for one in filters]}
    )
    assert rules.judge([ITEM], 1.75e9, 1)[0]["status"] == status


TEXT = st.lists(
    st.sampled_from([*"<>&[]()*_`#!\\-+=|~\"' a", "1. ", "<script>", "&amp;", "\n\n"]), max_size=9
).map(lambda parts: "".join(parts) + "z")


@given(TEXT, TEXT, st.sampled_from(["javascript:alert(1)", 'http://a.test/x) <b> "y']))
def test_in_a_report_text_stays_text(title, summary, url):
    item = {
        "title": title,
        "summary": summary,
        "url": url,
        "source": None,
        "author": None,
        "published": None,
        "flagged": False,
    }
    for text in (MarkdownIt().render(reports.markdown("T", [item])), reports.html("T", [item])):
        body = html.document_fromstring(text).body
        assert body.text_content().replace("\n", "").replace(" ", "") == "".join(
            f"T{title}{summary}".split()
        )
        assert {e.tag for e in body.iter()} <= {"body", "h1", "h2", "p", "a", "small", "article"}
        assert len(body.xpath("//a")) == url.startswith("http")


@given(
    st.lists(
        st.tuples(
            st.text("a<&\"é'", min_size=1),
            st.booleans(),
            st.lists(st.text("b>&", min_size=1), max_size=3),
        ),
        max_size=4,
    )
)
def test_opml_is_read_back_as_it_was_written(rows):
    outlines = [
        Outline(f"http://a.test/{n}?a&b", title, is_feed, tuple(tags))
        for n, (title, is_feed, tags) in enumerate(rows)
    ]
    assert set(parse_opml(write_opml(outlines))) == set(outlines)


def test_opml_in_and_out_and_the_starter_set():
    cli("feeds", "import", DATA / "opml-nested.opml")
    cli("feeds", "init")
    cli("feeds", "export", "all.opml")
    cli("feeds", "import", "all.opml", "--db", "other.db")
    rows = [
        [(s["name"], s["url"], s["tags"]) for s in cli("feeds", "sources", "--json", *db)]
        for db in ([], ["--db", "other.db"])
    ]
    assert (len(rows[0]), sorted(rows[0])) == (8, sorted(rows[1]))
    assert rows[0][2] == ("Birds", "https://example.com/birds.xml", ["Hobbies", "Outdoors"])

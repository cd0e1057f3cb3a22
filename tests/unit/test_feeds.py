import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA, feed
from ujin.diff.entries import EntryIdentity, sift
from ujin.errors import Broken
from ujin.sources import FeedEntry, parse_feed

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>tag:1</id>
<title type="html">Caf&#233; &amp;amp; &lt;b>bar&lt;/b></title><link href="/one"/>
<updated>2025-01-15T04:30:00+02:00</updated>
<content type="html">&lt;p>Hi&lt;script>x&lt;/script></content>
</entry></feed>"""
RDF = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
xmlns="http://purl.org/rss/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"><channel/>
<item rdf:about="tag:1"><title>Café &amp; bar</title><link>/one</link><description>Hi</description>
<dc:date>2025-01-15T02:30:00Z</dc:date></item></rdf:RDF>"""
RSS = feed(
    "<guid isPermaLink='false'>tag:1</guid><title>Café &amp; bar</title><link>/one</link>"
    "<description><![CDATA[<p>Hi</p>]]></description>"
    "<pubDate>Tue, 14 Jan 2025 21:30:00 -0500</pubDate>"
).body
ITEM = {"id": "tag:1", "url": "/one", "title": "Café & bar", "content_html": "<p>Hi</p>"}
JSON = json.dumps({"items": [ITEM | {"date_published": "2025-01-15T03:30:00.5+01:00"}]})
ENTRY = FeedEntry("tag:1", "https://example.com/one", "Café & bar", "Hi", "2025-01-15T02:30:00Z")


@pytest.mark.parametrize("text", [ATOM, RDF, RSS, JSON])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_format_and_encoding_gives_the_same_entry(text, encoding):
    body = f"\r\n{text}".encode(encoding)
    assert parse_feed(body, "https://example.com/feed") == [ENTRY]


def test_the_xml_declaration_gives_the_encoding():
    body = f"<?xml version='1.0' encoding='koi8-r'?>{feed('<title>Да</title>').body}"
    assert parse_feed(body.encode("koi8-r"), "", "text/xml")[0].title == "Да"


@pytest.mark.parametrize(
    "body", [b"", b"<html><p>Moved</p></html>", b'{"error": 1}', b"{", b"<rss version='2.0'><chan"]
)
def test_what_is_no_feed_is_broken(body):
    with pytest.raises(Broken):
        parse_feed(body)


def test_a_body_that_spells_a_path_is_not_opened(tmp_path):
    (tmp_path / "private.xml").write_text(RSS)
    with pytest.raises(Broken):
        parse_feed(str(tmp_path / "private.xml").encode())


def test_odd_entries():
    def only(body):
        [entry] = parse_feed(body, "https://example.com/")
        return entry

    assert only((DATA / "feed-enclosure-only.xml").read_bytes()).url.endswith("/audio/4.mp3")
    assert only((DATA / "jsonfeed-numeric-id.json").read_bytes()).guid == "41"
    assert only(feed("<guid>123</guid>").body.encode()).url == ""
    assert only(feed("<link>javascript:alert(1)</link>").body.encode()).url == ""
    assert only(feed("<title>1 &lt; 2 &amp; 3</title>").body.encode()).title == "1 < 2 & 3"


def entry(guid="", link="", title="", date="", summary=""):
    return EntryIdentity.of(guid, link, title, date, summary)


def news(*versions):
    """For each version of a feed after the first, the positions of its new entries."""
    found, seen = [], []
    for entries in versions:
        positions, seen = sift(entries, seen)
        found.append(positions)
    return found[1:]


A, B = entry("a", "/a", "A", "mon"), entry("b", "/b", "B", "mon")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param([A, B], [entry("a", "/a", "A!", "tue"), B], [], id="edited"),
        pytest.param([A, B], [entry("a", "/a2", "A!", "mon"), B], [], id="retitled-with-its-slug"),
        pytest.param([A], [entry("a", "/a", "A!", "mon")], [], id="lone-entry-edited"),
        pytest.param([A, B], [entry("x", "/a", "A", "mon"), B], [], id="guid-regenerated"),
        pytest.param([A, B], [entry("a", "/c", "C", "tue"), B], [0], id="guid-reused"),
        pytest.param([A], [entry("a", "/c", "C", "mon")], [0], id="lone-guid-reused"),
        pytest.param([A], [entry("a", "/a", "C", "tue")], [0], id="lone-status-entry"),
        pytest.param([A], [entry("a", "/c", "C", "mon"), A], [0], id="guids-repeat"),
        pytest.param([A], [entry("c", "/a", "C", "mon"), A], [0], id="links-shared"),
        pytest.param([A, B], [entry("c", "/a", "A", "tue"), B], [0], id="recurring-notice"),
        pytest.param([A], [A, B, B], [1], id="listed-twice"),
        pytest.param(
            [entry(link="http://www.x.org/a/", title="A")],
            [entry(link="https://x.org/a?utm_source=rss", title="A")],
            [],
            id="moved-to-https",
        ),
        pytest.param(
            [entry(link="/a", title="A"), entry(link="/b", title="B")],
            [entry(link="/a", title="A!"), entry(link="/b", title="B")],
            [],
            id="edited-without-guid",
        ),
        pytest.param(
            [entry(title="A", date="1"), entry(title="B", date="1")],
            [entry(title="A", date="2"), entry(title="B", date="2")],
            [],
            id="dated-by-request",
        ),
        pytest.param([entry(summary="x")], [entry(summary="y")], [0], id="untitled"),
        pytest.param(
            [entry(title="Down", date="1"), entry(title="Up", date="2")],
            [entry(title="Down", date="3"), entry(title="Up", date="2")],
            [0],
            id="same-title-on-another-day",
        ),
    ],
)
def test_which_entries_are_new(old, new, expected):
    assert news(old, new) == [expected]


@given(
    st.lists(st.lists(st.integers(0, 12), max_size=6), max_size=8),
    st.sampled_from(["own", "same", "none"]),
    st.sampled_from(["own", "same", "none"]),
)
def test_each_entry_is_new_exactly_once(windows, guids, links):
    def make(number):
        spell = {"own": f"/{number}", "same": "/all", "none": ""}
        return entry(spell[guids], spell[links], f"Story {number}", f"day {number}")

    found = news([], *([make(number) for number in window] for window in windows))
    announced = [w[p] for w, positions in zip(windows, found, strict=True) for p in positions]
    assert sorted(announced) == sorted({number for window in windows for number in window})

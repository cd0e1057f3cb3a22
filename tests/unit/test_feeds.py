import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA, feed
from ujin import RssPollable
from ujin.diff.entries import EntryIdentity, sift
from ujin.errors import Broken
from ujin.sources import FeedEntry, parse_feed
from ujin.sources.entry_fields import with_own_fields
from ujin.store.baseline import Page
from ujin.utils.values import fingerprint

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


def only_entry(
    markup, opening="<rss version='2.0' {}><channel><item>", end="</item></channel></rss>"
):
    namespaces = (
        "xmlns:m='http://search.yahoo.com/mrss/' xmlns:dc='http://purl.org/dc/elements/1.1/'"
        " xmlns:itunes='http://www.itunes.com/dtds/podcast-1.0.dtd' xmlns:x='urn:x'"
        " xmlns:atom='http://www.w3.org/2005/Atom'"
    )
    [found] = parse_feed(f"{opening.format(namespaces)}{markup}{end}".encode(), "https://x.test/")
    return found


OTHER = (
    "<title>No</title><link>/no</link><description>No</description><guid>no</guid>"
    "<pubDate>01 Jan 2001 00:00 GMT</pubDate>"
)
RIVALS = [
    *(f"<{tag}>{OTHER}</{tag}>" for tag in ("image", "source", "author", "x:venue", "textInput")),
    f"<related><item>{OTHER}</item></related>",
    "<m:title>No</m:title><m:description>No</m:description>",
    "<m:group><m:content url='/v'><m:title>No</m:title><m:description>No</m:description>"
    "</m:content></m:group>",
    "<itunes:title>No</itunes:title><itunes:summary>No</itunes:summary>",
    "<dc:title>No</dc:title><dc:description>No</dc:description>",
    "<title xmlns='urn:x'>No</title><link xmlns='urn:x'>/no</link>",
    "<atom:link rel='enclosure'>/no.jpg</atom:link><link rel='replies'>/no</link>",
    "<atom:link href='/no' hreflang='de'/>",
    "<title/><link/><link></link><description><![CDATA[ ]]></description>",
    "<!-- <title>No</title> --><x:note><![CDATA[</item><title>No]]></x:note>",
]


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("flaw", ["", "<x:note>R&D<br></x:note>"])
def test_no_other_element_replaces_an_entrys_own_fields(rival, flaw):
    own = (
        "<guid isPermaLink='false'>1</guid><title>Beans</title><link>/beans</link>"
        "<description>Sown</description><pubDate>Tue, 01 Jul 2025 10:00:00 GMT</pubDate>"
    )
    expected = FeedEntry("1", "https://x.test/beans", "Beans", "Sown", "2025-07-01T10:00:00Z")
    assert only_entry(flaw + own + rival) == only_entry(flaw + rival + own) == expected


def test_an_entry_borrows_only_from_its_own_media():
    video = only_entry(
        "<m:group><m:title>Film</m:title><m:description>Plot</m:description>"
        "<m:thumbnail url='/t.jpg'/></m:group><link rel='enclosure'>/v.mp4?a=1&amp;b=2</link>"
    )
    assert (video.title, video.summary) == ("Film", "Plot")
    assert (video.url, video.thumbnail) == ("https://x.test/v.mp4?a=1&b=2", "https://x.test/t.jpg")
    note = only_entry("<description>Hi</description><image><title>Logo</title></image>")
    assert (note.title, note.summary) == ("", "Hi")
    assert only_entry("<data><title>Wrapped</title></data>").title == "Wrapped"


def test_an_atom_entry_keeps_its_markup_and_its_author():
    found = only_entry(
        "<title>Own</title><link href='/own.pdf' type='application/pdf'/><link href='/own'/>"
        "<author><name>Ann</name><link href='/ann'/><id>ann</id></author><id>tag:1</id>"
        "<content type='xhtml'><div xmlns='http://www.w3.org/1999/xhtml'><details><summary>A"
        "</summary>b</details></div></content><source><author><name>Bob</name></author></source>",
        "<feed xmlns='http://www.w3.org/2005/Atom' {}><entry>",
        "</entry></feed>",
    )
    assert found == FeedEntry("tag:1", "https://x.test/own", "Own", "A\nb", "")
    assert found.author == "Ann"


@given(st.lists(st.sampled_from([*RIVALS, "<item>", "</item>", "<link>", "</title>", "<", "'"])))
def test_damage_to_one_entry_leaves_the_others_alone(parts):
    text = f"<item><title>Own</title></item>{''.join(parts)}"
    assert with_own_fields(text).startswith("<item><title>Own</title></item>")


@pytest.mark.parametrize(
    "written",
    [
        "Tue, 01 Jul 2025 10:00:00 CEST",
        "Tue, 1 July 2025 17:00 JST",
        "Tue, 01 Jul 25 04:00:00 EDT",
        "Tue, 01 Jul 2025 04:00:00 ET",
        "Tue, 01 Jul 2025 08:00:00 UT",
        "Tue, 01 Jul 2025 08:00:00 Z",
        "Tue, 01 Jul 2025 08:00:00 -0000",
        "Tue,01 Jul 2025 13:30:00 +05:30",
        "Tue, 01 Jul 2025 10:00:00 GMT+2",
        "Tue, 01 Jul 2025 10:00:00 +0200 (CEST)",
        "Tue, 01 Jul 2025 10:00:00 Europe/Berlin",
        "Tue Jul 01 2025 10:00:00 GMT+0200 (Central European Summer Time)",
        "Tue Jul  1 10:00:00 CEST 2025",
        "Tue, Jul 1, 2025 8:00 AM",
        "July 1st, 2025 at 6:00 p.m. AEST",
        "08:00 1 July 2025",
        "2025/07/01 08:00:00",
        "2025-07-01 10:00:00 +0200 CEST",
        "2025-07-01T10:00:00 CEST",
        "01.07.2025 08:00",
        "Dienstag, 1. Juli 2025 um 10:00 Uhr MESZ",
        "mar., 01 juil. 2025 10:00:00 +0200",
        "mar, 01 lug 2025 10:00:00 +0200",
        "terça-feira, 1 de julho de 2025 08:00",
        "Вт, 01 июля 2025 г. 11:00:00 MSK",
        "Τρι, 01 Ιουλ 2025 11:00:00 EEST",
        "2025. július 1. 08:00",
        "2025年7月1日 08:00",
        "2025년 07월 01일 오후 5:00 KST",
    ],
)
def test_a_date_in_any_order_language_and_zone(written):
    assert only_entry(f"<pubDate>{written}</pubDate>").published == "2025-07-01T08:00:00Z"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Wed, 07/02/2025 - 08:00", "2025-07-02T08:00:00Z"),
        ("13/07/2025", "2025-07-13T00:00:00Z"),
        ("07-13-2025 12:30 AM", "2025-07-13T00:30:00Z"),
        *((text, "") for text in ("03/04/2025", "2025", "2025-07", "July 2025", "Tue, 01 Jul")),
        *((text, "") for text in ("01 Jul 10:00", "31 Feb 2025", "1 listopada 2025", "today")),
        *((f"01 Jul 2025 10:00 {zone}", "") for zone in ("XYZT", "Mars/Base", "+9900", "ago")),
    ],
)
def test_no_part_of_a_date_is_invented(written, expected):
    assert only_entry(f"<pubDate>{written}</pubDate>").published == expected


def test_the_feeds_language_decides_between_months_of_one_name():
    opening = "<rss version='2.0' {{}}><channel><language>{}</language><item>"
    found = [
        only_entry("<pubDate>1 listopada 2025</pubDate>", opening.format(language)).published[:7]
        for language in ("pl-PL", "hr")
    ]
    assert found == ["2025-11", "2025-10"]


def test_a_date_that_cannot_be_read_still_tells_entries_apart():
    def identities(date):
        body = feed(f"<title>Down</title><pubDate>{date}</pubDate>").body.encode()
        return RssPollable("https://x.test/").read([Page(body)], None).value

    assert news(identities("03/04/2025"), identities("04/05/2025")) == [[0]]


def token(*seeds):
    return fingerprint(list(seeds))[:32]


NAMED_TOKENS = [
    "https://x.test/topic?t={n}&sid={token}",
    "https://x.test/topic?PHPSESSID={token}&t={n}#top",
    "https://x.test/topic/{n};jsessionid={token}",
    "https://x.test/(S({token}))/topic/{n}",
    "https://x.test/{n}.mp3?Expires={short}&Signature={own}",
    "https://x.test/topic/{n}?k={own}",
]
OTHER_TOKENS = ["https://x.test/{token}/topic/{n}", "https://x.test/topic/{n}?r={short}"]


@given(
    st.lists(st.lists(st.integers(0, 8), max_size=5, unique=True), max_size=6),
    st.sampled_from(
        [(link, dated) for link in NAMED_TOKENS for dated in (True, False)]
        + [(link, True) for link in OTHER_TOKENS]
    ),
    st.booleans(),
    st.booleans(),
)
def test_with_new_tokens_on_each_poll_each_entry_is_new_once(windows, kind, has_guid, one_title):
    def make(poll, n):
        link = kind[0].format(n=n, token=token(poll), own=token(poll, n), short=poll)
        title = "Digest" if one_title else f"Story {n}"
        return entry(link * has_guid, link, title, f"day {n}" * kind[1])

    found = news([], *([make(poll, n) for n in window] for poll, window in enumerate(windows)))
    announced = [w[p] for w, positions in zip(windows, found, strict=True) for p in positions]
    assert sorted(announced) == sorted({n for window in windows for n in window})


@pytest.mark.parametrize("link", ["/a?id={}", "/a?sid={}", "/a?token={}", "/a/{}", "/a-1?r={}"])
@pytest.mark.parametrize("date", ["", "mon"])
def test_an_id_that_looks_like_a_token_keeps_alike_entries_apart(link, date):
    alike = [entry(url := link.format(token(n)), url, "Build done", date) for n in range(5)]
    assert news(alike[:2], alike[1:3], alike[3:]) == [[1], [0, 1]]


def test_a_recurring_entry_with_a_token_is_new_on_a_new_day():
    def reports(day):
        links = [f"/city-{n}?report={token(day, n)}" for n in range(2)]
        return [entry(url, url, f"City {n}", day, f"{day}: rain") for n, url in enumerate(links)]

    assert news(reports("mon"), reports("tue")) == [[0, 1]]


def test_a_memory_without_stems_raises_no_alert():
    def poll(number, *topics):
        links = {n: f"/topic?t={n}&sid={token(number)}" for n in topics}
        return [entry(link, link, f"Topic {n}") for n, link in links.items()]

    stored = [EntryIdentity(*e.fields) for number in (2, 1) for e in poll(number, 1, 2)]
    positions, seen = sift(poll(2, 1, 2), stored)  # the baseline's pages, as they are read now
    assert (positions, sift(poll(3, 3, 1, 2), seen)[0]) == ([], [0])

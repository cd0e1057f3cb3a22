"""Each extraction mode, as a function of a page."""

import json
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from tests.support import headlines
from ujin import extract
from ujin.errors import Broken
from ujin.extract import document
from ujin.extract.dates import utc
from ujin.extract.images import largest
from ujin.extract.urls import clean_url

URL = "https://example.com/news/page"
TITLE = "Harbour bridge reopens after a winter of repairs"
PROSE = "The council met on Tuesday and agreed, after a long debate, to mend part {} of the bridge."
STORY = "".join(f"<p>{PROSE.format(n)}</p>" for n in range(8))
FURNITURE = "<nav><a href=/>Home</a></nav>{}<footer>All rights reserved</footer>"


def link(href, text=TITLE):
    return f"<a href='{href}'>{text}</a>"


def paths(html):
    return [
        found["url"].removeprefix("https://example.com")
        for found in extract.extract_links(html, URL)
    ]


def ld(text):
    return f"<script type='application/ld+json'>{text}</script>"


def test_calls_in_a_row_share_one_parse_and_leave_its_tree_alone(monkeypatch):
    parses, parse = [], document.parse_html
    monkeypatch.setattr(
        document, "parse_html", lambda text: parses.append(parse(text)) or parses[0]
    )
    page = f"{ld('{}')}<main itemscope><p hidden>x</p><img src=a>{STORY}<table><td>1</table></main>"
    functions = [getattr(extract, name) for name in extract.__all__]
    first = [function(page, URL) for function in functions]
    assert [function(page, URL) for function in functions] == first
    assert (len(parses), etree.tostring(parses[0])) == (1, etree.tostring(parse(page)))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"<base href='/a/'>{link('b')}{link('b#more')}", ["/a/b"]),
        (f"<base href='javascript:x'>{link('b')}", ["/news/b"]),
        (link("HTTPS://EXAMPLE.com:443/A?z=1&utm_source=x&ref=y&a=%7e&fbclid"), ["/A?a=%7e&z=1"]),
        ("".join(map(link, ["#top", "", "javascript:go()", "mailto:a@b.c", "http://[x", URL])), []),
        ("".join(map(link, ["/shop/kettle", "/account", "/shopping-news"])), ["/shopping-news"]),
        (link("/a", "Too short to be one") + link("/b", "word " * 26) + link("/c", "Supercalifragilistic " * 3), []),
        (link("/a", "港の橋、冬の修理を終えて再開通") + link("/b", "ホーム"), ["/a"]),
        (link("/a", "สะพานท่าเรือเปิดอีกครั้งหลังซ่อมแซมตลอดฤดูหนาว"), ["/a"]),
        (link("/a", f"<h3>{TITLE}</h3><p>{PROSE * 2}</p>"), ["/a"]),
        (f"<nav>{link('/a')}</nav><aside>{link('/b')}</aside><div class='x promo-box'>{link('/c')}</div>"
         f"<div style='display:none'>{link('/d')}</div><header>{link('/e')}</header>{link('/f')}", ["/f"]),
        (f"<div class='has-sidebar'><article><header>{link('/a')}</header></article></div>", ["/a"]),
        (f"{link('/a')}<div class='sidebar-layout'><main>{link('/b')}</main></div>", ["/b"]),
        ("".join(f"<div class=promo>{link(f'/{n}')}</div>" for n in range(5)), [f"/{n}" for n in range(5)]),
        (headlines(*range(250)), [f"/story/{n}" for n in range(200)]),
    ],
    ids=range(14),
)  # fmt: skip
def test_links(html, expected):
    assert paths(html) == expected


@given(st.text("ab/?&=#:@[%._", max_size=20))
def test_a_clean_url_stays_as_it_is(rest):
    cleaned = clean_url(f"http://{rest}")
    assert cleaned is None or clean_url(cleaned) in (cleaned, None)


def test_an_article_with_its_facts_and_without_its_comments():
    facts = {"@type": "NewsArticle", "headline": TITLE, "author": [{"name": "A. Writer"}]}
    head = f"<html lang=en><title>{TITLE} | News</title><meta property=og:image content=/a.jpg>"
    head += ld(json.dumps(facts | {"datePublished": "2025-01-15T03:30:00+01:00"}))
    comments = (
        "<div id=comments><p>" + "What a waste of money that bridge is, I say. " * 9 + "</div>"
    )
    page = head + FURNITURE.format(f"<article>{STORY}</article>{comments}")
    assert extract.extract_auto(page, URL) == {
        "url": URL,
        "title": TITLE,
        "text": "\n".join(PROSE.format(n) for n in range(8)),
        "byline": "A. Writer",
        "published": "2025-01-15T02:30:00Z",
        "language": "en",
        "top_image": "https://example.com/a.jpg",
    }


CARD = "<div class=card><h3><a href=/k/{0}>Kettle model {0}</a></h3><span>€{0}9.99</span></div>"
POST = "<div class=comment><b>user{0}</b><div class=text>Reply {0}: have you tried descaling it?</div></div>"


@pytest.mark.parametrize(
    ("url", "body", "wanted"),
    [
        (
            "https://example.com/forum/kettles/7",
            f"<h1>It leaks</h1><div class=post>{STORY}</div><div id=comments>"
            f"{''.join(map(POST.format, range(6)))}</div>",
            [PROSE.format(0), *(f"Reply {n}" for n in range(6))],
        ),
        (
            URL,
            f"<main><p>{PROSE * 4}</p>{''.join(map(CARD.format, range(40)))}</main>",
            [f"Kettle model {n}\n€{n}9.99" for n in range(40)],
        ),
        (
            URL,
            "<main><h1>Kettle</h1><div>€19.99</div><table><tr><th>Volume<td>1.7 l</table></main>",
            ["Kettle", "€19.99", "1.7 l"],
        ),
        (
            URL,
            f"<main><h1>Install</h1>{STORY}<pre>make  all\nmake test</pre><ul><li>One step</ul></main>",
            [PROSE.format(7), "make test", "One step"],
        ),
        (URL, "<div>Back at noon.</div>", ["Back at noon."]),
    ],
    ids=["forum", "listing", "product", "documentation", "notice"],
)
def test_the_main_content_of_pages_that_are_no_articles(url, body, wanted):
    text = extract.extract_article(FURNITURE.format(body), url)["text"]
    assert [part for part in wanted if part not in text] == []
    assert "All rights reserved" not in text


def test_only_a_blank_page_has_no_article():
    assert extract.extract_article("<body><script>start()</script><div id=app></div>", URL) is None


def test_auto_gives_the_links_of_a_front_page_that_calls_itself_an_article():
    cards = "".join(
        f"<article>{link(f'/{n}', f'{TITLE} {n}')}<p>{PROSE}</p></article>" for n in range(9)
    )
    found = extract.extract_auto(
        f"<meta property=og:type content=article>{cards}", "https://example.com/"
    )
    assert len(found) == 9


@pytest.mark.parametrize(
    "script",
    [
        '// <![CDATA[\n{"name": "a//b,]"}\n// ]]>',
        '/*<![CDATA[*/ {"name": "a//b,]",} /*]]>*/',
        '<!-- [[{"name": "a//b,]"}]] -->',
        '{"@context": "x", "@graph": [{"@graph": {"name": "a//b,]"}}, 7]};',
        "{&quot;name&quot;: &quot;a//b,]&quot;}",
        '{}{"name": "a\\//b\\,]"}',
    ],
)
def test_json_ld_as_real_pages_have_it(script):
    page = ld("{oops") + ld(script) + ld("[" * 5000) + ld('{"n": "two\nlines", "x": NaN}')
    found = extract.extract_structured(page, URL)["jsonld"]
    assert found == [{"name": "a//b,]"}, {"n": "two\nlines", "x": None}]


def test_opengraph_and_microdata():
    page = """<meta property=og:title content=First><meta property=og:title content=Second>
    <meta name=Author content=Me><meta name=viewport content=x><meta name=twitter:card content=big>
    <div itemscope itemtype=https://schema.org/Product><h1 itemprop=name> Kettle <style>x</style></h1>
    <img itemprop=image src=a.jpg><a itemprop=image href='http://['></a>
    <p itemprop=offers itemscope><meta itemprop=price content=5></p></div>"""
    found = extract.extract_structured(page, URL)
    assert found["opengraph"] == {"og:title": "First", "author": "Me", "twitter:card": "big"}
    props = {"name": "Kettle", "image": ["https://example.com/news/a.jpg", "http://["]}
    offers = {"offers": {"type": None, "props": {"price": "5"}}}
    assert found["microdata"] == [{"type": "https://schema.org/Product", "props": props | offers}]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td>a<td>b<tr><td> <td><tr><td>c", [{"col0": "a", "col1": "b"}, {"col0": "c", "col1": ""}]),
        ("<tr><td><th>n<th>n<th>n_2<tr><td>1<td>2<td>3<td>4<td>5",
         [{"col0": "1", "n": "2", "n_2": "3", "n_2_2": "4", "col4": "5"}]),
        ("<tr><th colspan=2>n<tr><td rowspan=0>a<td>b<tr><td>c<tbody><tr><td>d<td>e",
         [{"n": "a", "n_2": "b"}, {"n": "a", "n_2": "c"}, {"n": "d", "n_2": "e"}]),
        ("<tr><td>a<td rowspan='2px' colspan=x>b<tr><td colspan=0>c",
         [{"col0": "a", "col1": "b"}, {"col0": "c", "col1": "b"}]),
        ("<tr><td>a<br>b<style>c</style><i hidden>d</i><table><tr><th>k<tr><td>v</table>e",
         [{"col0": "a b e"}, {"k": "v"}]),
        ("<form><tr><td>a</td></tr></form><tr hidden><td>b", [{"col0": "a"}]),
        ("<td>a<td>b", [{"col0": "a", "col1": "b"}]),
        ("<tr><th>only a head", []),
    ],
    ids=range(8),
)  # fmt: skip
def test_tables(rows, expected):
    assert extract.extract_tables(f"<table>{rows}</table>") == expected


def test_table_sets():
    page = "<table><caption>Fares</caption><tr><th>To<tr><td>Quay</table><table><tr><td>1</table>"
    assert extract.extract_table_sets(page) == [
        {"caption": "Fares", "headers": ["To"], "rows": [{"To": "Quay"}]},
        {"caption": None, "headers": ["col0"], "rows": [{"col0": "1"}]},
    ]


@pytest.mark.parametrize(
    "first", ["<td colspan=1000 rowspan=0>x" * 3, "<td>x" * 3000], ids=["span", "pad"]
)
def test_made_up_cells_are_limited(first):
    with pytest.raises(Broken, match="UJIN_MAX_TABLE_CELLS"):
        extract.extract_table_sets(f"<table><tr>{first}{'<tr><td>y' * 99}", most_cells=10_000)


spans = st.tuples(st.integers(0, 3), st.integers(0, 3))


@given(st.lists(st.lists(spans, min_size=1, max_size=4), min_size=1, max_size=4))
def test_every_cell_is_in_its_own_row_and_the_rows_are_as_wide(grid):
    cell = "<td rowspan={} colspan={}>{}.{}"
    cells = [[cell.format(*span, r, c) for c, span in enumerate(row)] for r, row in enumerate(grid)]
    rows = extract.extract_tables("<table>" + "".join("<tr>" + "".join(row) for row in cells))
    assert len({tuple(row) for row in rows}) == 1
    for r, row in enumerate(grid):
        assert {f"{r}.{c}" for c in range(len(row))} <= set(rows[r].values())


def test_images():
    page = """<img src=a.jpg alt=' A  kettle' width=30px height=50% title=T><img src=a.jpg>
    <img src=blank.gif data-original=b.jpg><img src='data:image/gif;base64,R0' srcset='c1.jpg, c,2.jpg 2x'>
    <picture><source srcset='d.webp 800w'><img src=spacer.gif></picture>
    <img class=lazy src=loading.gif><img><img src='javascript:x'><img src='//['><img src=google-pixel.jpg>"""
    first, *rest = extract.extract_images(page, "https://example.com/")
    assert first == {
        "src": "https://example.com/a.jpg",
        "alt": "A kettle",
        "width": 30,
        "title": "T",
    }
    assert [image["src"][20:] for image in rest] == [
        "b.jpg",
        "c,2.jpg",
        "d.webp",
        "google-pixel.jpg",
    ]


@given(
    st.dictionaries(
        st.integers(1, 4000), st.from_regex(r"[a-c](,?[a-c/])*", fullmatch=True), min_size=1
    )
)
def test_the_largest_of_a_srcset(urls):
    assert largest(" ,\n".join(f"{url} {width}w" for width, url in urls.items())) == urls[max(urls)]


def test_metadata_and_feeds():
    page = """<html lang=fr><meta property=og:title content=Titre><meta property=og:image content=i.png>
    <meta name=twitter:card content=big><meta property=article:modified_time content=2025-01-02>
    <meta name=date content=soon><link rel=canonical href=/c><link rel='Shortcut Icon' href=/f.ico>
    <link rel=alternate type='application/RSS+xml; charset=utf-8' href=/rss title=News>
    <link rel=alternate type=application/feed+json href=/f.json><link rel=alternate hreflang=de href=/de>
    <link rel=alternate type=application/json href=/wp-json/wp/v2/posts/1>
    <body><svg><title>Icon</title></svg><link rel=alternate type=application/atom+xml href=/late>"""
    assert extract.extract_metadata(page, "https://example.com/") == {
        "title": "Titre",
        "language": "fr",
        "modified": "2025-01-02T00:00:00Z",
        "canonical": "https://example.com/c",
        "favicon": "https://example.com/f.ico",
        "og": {"title": "Titre", "image": "https://example.com/i.png"},
        "twitter": {"card": "big"},
    }
    assert extract.extract_feeds(page, "https://example.com/") == [
        {"href": "https://example.com/rss", "type": "application/rss+xml", "title": "News"},
        {"href": "https://example.com/f.json", "type": "application/feed+json"},
    ]


@pytest.mark.parametrize(
    "text",
    ["2025-01-15T03:30:00.5+0100", "2025-01-15 02:30:00 UTC", "Tue, 14 Jan 2025 21:30:00 EST"],
)
def test_dates(text):
    assert (utc(text), utc("01/02/2025"), utc("0001-01-01T00:00+01")) == (
        "2025-01-15T02:30:00Z",
        None,
        None,
    )


def test_contacts():
    page = """<a href='mailto:Ann%40example.com,bo@example.com?subject=x@y.zz'>ann@example.com</a>
    <p>Write to cy<b>@</b>example.org. Not logo@2x.png, nor @handle.</p><p hidden>no@example.com</p>
    <script>mail = "no@example.net"</script><a href='tel:+442079460958'>+44 20 7946 0958</a>
    <p>Or (202) 555-0143, +33 1 23 45 67 89.</p><p><b>Fax:</b> 030 1234567</p>
    <p>Order 12345678901 of 2025-01-15, ISBN 978-0-306-40615-7, up +1 000 000, at 192.168.100.200</p>
    <a rel=me href=/about>me</a><a href=https://github.com/ann>code</a><a href=https://x.com/>X</a>
    <a href='https://twitter.com/intent/tweet?u=1'>share</a><a href=https://notgithub.com/a>no</a>"""
    assert extract.extract_contacts(page, URL) == {
        "emails": ["Ann@example.com", "bo@example.com", "cy@example.org"],
        "phones": ["+442079460958", "(202) 555-0143", "+33 1 23 45 67 89", "030 1234567"],
        "links": ["https://example.com/about", "https://github.com/ann"],
    }


def test_markdown():
    hidden = (
        "<p hidden>1<p class='x hide'>2<p aria-hidden=true>3<p style='visibility: hidden'>4</p>"
    )
    main = f"""<main><form><h1>Title</h1>{hidden}<p>See <a href=../a>this</a>, <a href='javascript:x'>not that</a>.<img src='data:,x' data-src=i.png alt=Pic><img src='data:,x'><ul><li>one</ul></form></main>"""
    assert extract.extract_markdown(FURNITURE.format(main), URL) == (
        "# Title\n\nSee [this](https://example.com/a), not that."
        "![Pic](https://example.com/news/i.png)\n\n- one"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "shift_jis"])
def test_bytes_are_decoded_as_a_browser_would(encoding):
    page = "<meta charset=shift_jis><title>台所用品の店</title>".encode(encoding)
    assert extract.extract_metadata(page)["title"] == "台所用品の店"


@pytest.mark.parametrize("tag", ["div", "font", "table><tr><td", "x:y"])
def test_a_page_10_000_deep_keeps_its_content(tag):
    page = f"<p>Before{f'<{tag}>' * 10_000}{link('/deep')}\x01<p>After"
    assert paths(page) == ["/deep"]
    assert all(
        word in extract.extract_markdown(page, URL) for word in ("Before", "bridge", "After")
    )


TAGS = "a href=# ,a href=//[,img srcset=,table,tr,td colspan=2,main,svg,title,base href=x,p itemscope,/html"
pieces = st.sampled_from([f"<{tag}>" for tag in TAGS.split(",")]) | st.text().map(escape)


@given(st.lists(pieces, max_size=12).map("".join))
def test_any_page_gives_json_in_every_mode(page):
    found = [getattr(extract, name)(page, URL) for name in extract.__all__]
    assert json.loads(json.dumps(found)) == found


def test_raised_digits_stay_apart_and_a_footer_comes_last():
    table = "<table><tr><th>m<sup>2</sup><tfoot><tr><td>€<b>19</b><sup>99</sup><tbody><tr><td>5<sup>1</sup>"
    assert extract.extract_tables(table) == [{"m2": "5^1"}, {"m2": "€19^99"}]


def test_a_stray_byte_costs_one_character_of_a_page_that_declares_its_encoding():
    page = "<meta charset=utf-8>Café crème brûlée "
    assert extract.extract_html(page.encode() + b"\xa9") == f"{page}\ufffd"


def test_json_ld_that_is_too_deep_costs_only_its_block():
    page = ld('{"a":' * 600 + "1" + "}" * 600) + ld('{"b": 1}')
    assert extract.extract_structured(page)["jsonld"] == [{"b": 1}]

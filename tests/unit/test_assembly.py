"""Streamed parts, shadow roots and frames are read in their places, and in the right container."""

import re
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA
from ujin import extract
from ujin.errors import Unfinished
from ujin.extract.decode import sniff
from ujin.extract.embedded import without_embedded
from ujin.extract.endings import awaits_late_part, stops_midway
from ujin.extract.noise import content_of
from ujin.extract.pdf import pdf_lines
from ujin.extract.text import text_of, visible_lines
from ujin.extract.tree import parse_html, select
from ujin.poll.doubts import check_ending
from ujin.store.baseline import Page


def lines(markup):
    return visible_lines(parse_html(f"<body>{markup}"))


def boundary(name, fallback="Loading"):
    return f'<!--$?--><template id="{name}"></template>{fallback}<!--/$-->'


def part(name, content, call=""):
    return f'<div hidden id="{name}">{content}</div>' + (call and f"<script>{call}</script>")


SHELL = f"<p>a</p>{boundary('B:0', '<p>Wait</p>' + boundary('B:9') + 'more')}<p>z</p>"
NESTED = (
    SHELL
    + part("S:3", "<p>b</p><template id='P:4'></template>" + boundary("B:1"), '$RC("B:0","S:3")')
    + part("S:4", "<p>c</p>", '$RS("S:4","P:4")')
    + part("S:0", "d", '$RR("B:1","S:0",[["/a.css","x"]])')
)


@pytest.mark.parametrize(
    "markup",
    [
        NESTED,
        NESTED.replace("<div hidden", "</body></html><div hidden", 1),
        re.sub("([BPS]:)", r"app-\1", NESTED),
        SHELL + part("S:0", "<p>b<p>c</p>d"),
        SHELL + part("S:5", "<p>b<p>c</p>d") + "<template data-rci data-bid=B:0 data-sid=S:5>",
        f"<p>a</p><table><tbody>{boundary('B:0', '<tr><td>Wait</td></tr>')}<tr><td>d</table>z"
        "<table hidden><tbody id=S:0><tr><td>b<tr><td>c</table><script>$RC('B:0','S:0')</script>",
        "<p>a</p><template id=pl-0></template>Wait<!--pl-0--><p>z</p>"
        "<template id=0><p>b<p>c</p>d</template><script>$df('0')</script>",
        "<p>a</p><span id=afph0>Wait</span><p>z</p><script>function $af(){}</script>"
        "<div id=af0 style=display:none><p>b<p>c</p>d</div><script>$af(0)</script>",
    ],
)
def test_late_parts_replace_their_fallbacks(markup):
    assert lines(markup) == [*"abcdz"]
    assert not awaits_late_part(f"{markup}</html>".encode(), "text/html")


def test_a_part_that_no_script_places_stays_hidden():
    markup = boundary("B:0") + part("S:0", "half", '$RX("B:0","1")') + part("S:7", "stray")
    assert lines(markup) == ["Loading"]
    assert not awaits_late_part(markup.encode(), "text/html")


def test_every_mode_reads_a_streamed_page():
    page = (DATA / "streamed-content.after.html").read_text()
    assert extract.extract_markdown(page) == "# Ferry times\n\nThe last boat is cancelled."
    assert "Loading" not in extract.extract_article(page)["text"]


@pytest.mark.parametrize("end", ["", "</body></html>"])
def test_a_stream_that_is_cut_anywhere_is_unfinished(end):
    start = f"<!doctype html><body>{SHELL}{end}"
    whole = f"{start}{NESTED.removeprefix(SHELL)}".encode()
    for length in range(len(start), len(whole)):
        with pytest.raises(Unfinished):
            check_ending([Page(whole)], [Page(whole[:length])], cautious=True)
    assert stops_midway(start.encode()) == (not end)
    check_ending([Page(start.encode())], [Page(start.encode() + b" ")], cautious=True)


def test_parts_that_nest_without_end_stop_at_a_depth_that_can_be_read():
    chain = "".join(part(f"S:{n}", f"<div>{boundary(f'B:{n + 1}')}</div>") for n in range(999))
    root = parse_html(f"<body>{boundary('B:0')}{chain}")
    assert max(len(list(element.iterancestors())) for element in root.iter()) < 260


def shadow(content):
    return f'<template shadowrootmode="open">{content}</template>'


def frame(document, base="https://x.test/f/"):
    return f'<iframe data-ujin-document="{escape(document)}" data-ujin-base="{base}"></iframe>'


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (f"<x-a>{shadow('<style>p{}</style><p>a</p><x-b>' + shadow('b') + '</x-b>')}</x-a>", "a|b"),
        (f"<x-a>5{shadow('Price: <slot>none</slot> <slot name=u>kr</slot>')}</x-a>", "Price: 5 kr"),
        (
            "<x-a><i slot=t>a</i><b>c</b>"
            f"{shadow('<div><h2><slot name=t>no</slot></h2><p>b</p><slot></slot><p>d</p></div>')}",
            "a|b|c|d",
        ),
        (f"<x-a>b <i>c</i>{shadow('a <slot></slot> d')}</x-a>", "a b c d"),
        (f"<x-a>b{shadow('<x-b><slot></slot>' + shadow('a<slot></slot>c') + '</x-b>')}", "abc"),
        (f"<x-time datetime=2025-01-01>1 Jan{shadow('3 hours ago')}</x-time>", "1 Jan"),
        (f"a{frame('<title>t</title><p>b' + frame('c'))}d", "a|b|c|d"),
    ],
)
def test_shadow_roots_and_frames(markup, expected):
    assert "|".join(lines(markup)) == expected


def test_selectors_and_links_hold_beside_embedded_content():
    own = f"<p>1</p>{frame('<main><a href=next>n</a></main>')}<p>2</p>"
    root = parse_html(f"<main><x-a>{own}{shadow('<div>Title<slot></slot></div>')}</x-a></main>")
    assert [*map(text_of, select(root, "x-a > p:nth-child(3), x-a > :first-child"))] == ["1", "2"]
    assert select(root, "a::attr(href)") == ["https://x.test/f/next"]
    assert content_of(root) is root.find("body/main")


def test_embedded_content_can_be_left_out_again():
    plain = (
        "<template><p>t</p></template><script>'<template shadowrootmode>'</script><x-a>{}</x-a>{}"
    )
    whole = plain.format(shadow(f"<template></template>{shadow('b')}a"), frame("<p>f"))
    assert without_embedded(whole.encode()).decode() == plain.format("", "<iframe></iframe>")


PIECES = [
    *(boundary(f"B:{n}") for n in (0, 1)),
    *(f"<div hidden id=S:{n}>" for n in (0, 1)),
    *("<template shadowrootmode=open>", "</template>", "<slot>", "<slot name=a>", "</slot>"),
    *(
        "<div slot=a>",
        "</div>",
        "<tr id=S:0>",
        "<table hidden>",
        "x\x01",
        "<a:b c:d=1>",
        frame("f"),
    ),
    *("<ul>", "<li aria-level=2>", "<p style='mso-list:l0 level2'>", "<pre>", "<td>", "<th>"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_markup_fails_to_be_assembled(markup):
    page = f"<p>Start</p>{markup}"
    assert "Start" in extract.extract_markdown(page)
    assert all(table["headers"] for table in extract.extract_table_sets(page))


CLAUSES = "<p>Bicycles are hired by the day, and must be back before the gate is locked.</p>" * 4
TEASER = "<article><h3><a href=/s>Spring rides</a></h3><p>Three new routes.</p></article>"


@pytest.mark.parametrize(
    ("markup", "tag"),
    [
        (f"<main><h1>Terms</h1></main><div>{CLAUSES}</div>", "html"),
        (f"<main><a href=/a>Shop</a> <a href=/b>Help</a></main><h1>Terms</h1>{CLAUSES}", "html"),
        (f"<div role=main>Welcome</div><section>{CLAUSES}</section>", "html"),
        (f"<div>{CLAUSES}</div>{TEASER}", "html"),
        (f"<div>{CLAUSES}</div>{TEASER.replace('h3', 'h1')}", "html"),
        (f"<h1>Pool</h1><p>Open</p>{TEASER}", "html"),
        (f"<p>Open</p><aside><article>{CLAUSES}</article></aside>", "html"),
        (f"<main><h1>Terms</h1>{CLAUSES}</main>{TEASER}", "main"),
        (f"<main><h1>Status</h1>Up</main><footer>{CLAUSES}</footer>", "main"),
        (f"<main>Back soon</main><div id=cookie-banner>{CLAUSES}</div>", "main"),
        (
            f"<header><h1>Blog</h1></header><article>Hi</article><div id=comments>{CLAUSES}",
            "article",
        ),
        (f"<article><h1>Story</h1>{CLAUSES}</article><div>{CLAUSES * 2}</div>", "article"),
    ],
)
def test_a_container_counts_only_if_it_holds_the_content(markup, tag):
    assert content_of(parse_html(markup)).tag == tag


@pytest.mark.parametrize("start", [b"\r\n", b"\xef\xbb\xbf", b"\0 ", b"<b>Warning</b>: line 3\n"])
@pytest.mark.parametrize("content_type", ["application/pdf", "text/html", ""])
def test_a_pdf_with_bytes_before_its_header(start, content_type):
    body = start + (DATA / "pdf-leading-newline.before.pdf").read_bytes().lstrip()
    assert (sniff(body, content_type), pdf_lines(body)) == ("pdf", ["The pool opens at nine."])


def test_what_only_holds_a_pdfs_header_is_no_pdf():
    assert sniff(b"<html><pre>%PDF-1.4\n%%EOF</pre></html>", "text/html") == "html"
    assert sniff(b"PK\3\4\0\0a.pdf%PDF-1.4\n%%EOF\nPK\5\6", "application/zip") == "binary"

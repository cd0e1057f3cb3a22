"""The main text of each type of page."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from ujin.extract.content import main_text
from ujin.extract.content.page_type import page_type
from ujin.extract.document import Document

PROSE = "The council met on Tuesday and agreed, after a long debate, to mend part {} of the bridge."
STORY = [PROSE.format(n) for n in range(8)]
SAID = "Reply {} says that you should descale the kettle before you send it back to the shop."
IS_STORY = "<meta property=og:type content=article>"
IS_PRODUCT = "<meta property=og:type content=product>"
CARD = (
    "<div class=card><img src=k.jpg><h3><a href=/k>Kettle of the model {0}</a></h3><p>€19.99"
    "<p>Sold out</p><a href=/compare>Add to compare</a><button>Buy</button></div>"
)
POST = (
    "<div class=post><div class=side><div class=username>user{0}</div><div>Posts: 12{0}</div></div>"
    "<div><time>May {0}</time></div><div class=text>{1}</div>"
    "<div class=signature>Whoever boils water twice never has to wait for tea, says {0}.</div>"
    "<a href=/report>Report</a></div>"
)


def paragraphs(lines):
    return "".join(f"<p>{line}</p>" for line in lines)


def lines_of(body, head="", url="https://example.com/page"):
    furniture = "<nav><a href=/>Home</a></nav>{}<footer>All rights reserved</footer>"
    return main_text(Document(f"<head>{head}</head>{furniture.format(body)}", url)).splitlines()


def declaring(kind):
    return f'<script type=application/ld+json>{{"@type": "{kind}"}}</script>'


@pytest.mark.parametrize(
    ("markup", "kind"),
    [
        ("<p>Hello", "other"),
        (IS_STORY, "story"),
        (IS_STORY + declaring("Product"), "product"),
        (declaring("NewsArticle") + declaring("Product"), "story"),
        ("<meta property=og:type content=product.group>", "listing"),
        ("<div itemtype=https://schema.org/Product></div>" * 2, "other"),
        (IS_STORY + "<div itemtype=https://schema.org/DiscussionForumPosting>", "thread"),
        ("<body id=phpbb>", "thread"),
        ("<link rel=canonical href=https://example.com/threads/7>", "thread"),
        ("<link rel=canonical href=https://example.com/in?next=/threads/7>", "other"),
    ],
)
def test_a_page_has_the_type_that_it_declares(markup, kind):
    assert page_type(Document(markup, "https://example.com/page")) == kind


def test_a_thread_has_each_posts_author_date_and_text_however_short():
    said = [*map(SAID.format, range(3)), "Thanks!"]
    posts = "".join(POST.format(n, text) for n, text in enumerate(said))
    wanted = [line for n, text in enumerate(said) for line in (f"user{n}", f"May {n}", text)]
    assert lines_of(f"<h1>It leaks</h1>{posts}", url="https://example.com/threads/7") == wanted


def test_a_thread_keeps_its_opening_post_and_quotes_only_what_is_new():
    quotes = f"<blockquote><p>{SAID.format(0)}<p>The manual says so.</blockquote>"
    posts = "".join(POST.format(n, quotes * (n == 3) + SAID.format(n)) for n in range(4))
    lines = lines_of(f"<h1>It leaks</h1><p>{STORY[0]}</p>{posts}", declaring("QAPage"))
    assert lines[0] == STORY[0]
    assert (lines.count(SAID.format(0)), lines.count("The manual says so.")) == (1, 1)


def test_a_page_that_needs_scripts_gives_what_it_shows_without_them():
    assert lines_of(f"<div id=app></div><noscript>{paragraphs(STORY)}</noscript>") == STORY
    assert lines_of(f"<noscript>Turn scripts on.</noscript>{paragraphs(STORY)}") == STORY


def test_a_listing_has_each_card_once_without_its_controls():
    cards = "".join(map(CARD.format, range(6)))
    filters = "<div class=facets><p><a href=?r>Red</a><p><a href=?b>Blue</a></div>"
    wanted = [line for n in range(6) for line in (f"Kettle of the model {n}", "€19.99", "Sold out")]
    body = f"<main><h1>Kettles</h1>{filters}{cards}<div class=slides>{cards}</div></main>"
    assert [line for line in lines_of(body) if line != "Kettles"] == wanted


def test_two_models_with_one_title_both_keep_it():
    cards = CARD.format(1) + CARD.format(1).replace("19.99", "24.99")
    assert lines_of(f"<main>{cards}</main>").count("Kettle of the model 1") == 2


def test_a_product_has_neither_its_reviews_nor_other_products():
    reviews = f"<div class=product-reviews>{paragraphs(map(SAID.format, range(9)))}</div>"
    others = f"<div>{''.join(map(CARD.format, range(3)))}</div>"
    price = "<p><span class=sr-only>Regular price</span>€5</p>"
    body = f"<main><h1>Kettle</h1>{price}{paragraphs(STORY[:3])}{others}{reviews}</main>"
    assert lines_of(body, IS_PRODUCT) == ["Kettle", "€5", *STORY[:3]]


@pytest.mark.parametrize("head", ["", IS_STORY])
def test_comments_are_left_out_unless_they_are_all_that_there_is(head):
    said = [SAID.format(n) for n in range(8)]
    comments = "".join(f"<div class=comment><b>Ann</b><p>{text}</p></div>" for text in said)
    under_a_story = lines_of(f"<main>{paragraphs(STORY)}{comments}</main>", head)
    assert under_a_story == STORY
    assert set(said) <= set(lines_of(f"<main><h1>A link</h1>{comments}</main>", head))


def test_a_manual_keeps_its_code_its_tables_and_sections_named_like_furniture(monkeypatch):
    monkeypatch.setattr("trafilatura.bare_extraction", lambda *_, **__: pytest.fail("too slow"))
    code = "<pre>if a:\n    <span class=comment># note</span>\n    b()\n    b()</pre>"
    table = "<table><tr><th>Key<th>Default<tr><td>size<td>3</table>"
    section = f"<section id=comments><h2>Comments</h2>{code}{table}</section>"
    assert lines_of(f"<main><h1>Syntax</h1>{paragraphs(STORY)}{section}</main>") == [
        *["Syntax", *STORY, "Comments"],
        *["if a:", "    # note", "    b()", "    b()", "Key | Default", "size | 3"],
    ]
    long = [PROSE.format(n) for n in range(1100)]
    assert lines_of(f"<main>{paragraphs(long)}</main>", IS_STORY) == long


def test_a_short_introduction_stays_with_the_long_part_that_follows_it():
    long = [PROSE.format(n) for n in range(1, 40)]
    part = f"<div><b>Part 1</b><div>{paragraphs(long)}</div></div>"
    lines = lines_of(f"<main><h1>Bridges</h1><p>{STORY[0]}</p>{part}</main>")
    assert lines == ["Bridges", STORY[0], "Part 1", *long]


@pytest.mark.parametrize("kept", [STORY[:1], [STORY[0], STORY[3], STORY[7]]], ids=["scrap", "gaps"])
def test_a_story_that_trafilatura_reads_badly_is_read_by_its_layout(monkeypatch, kept):
    monkeypatch.setattr("ujin.extract.content._story", lambda _: "\n".join(kept))
    assert lines_of(f"<main>{paragraphs(STORY)}</main>", IS_STORY) == STORY


PIECES = [
    *(
        f"<{tag}>"
        for tag in ("main", "h1", "pre", "table", "tr", "td", "button", "noscript", "/div")
    ),
    *(
        f"<div class={name}>"
        for name in ("comment", "sr-only", "filter", "cookie-bar", "signature")
    ),
    *["<!-- note -->", "\x0b", "<blockquote>", CARD.format(1), POST.format(1, STORY[1]), STORY[0]],
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["", IS_PRODUCT, declaring("QAPage")]), st.lists(st.sampled_from(PIECES)))
def test_a_page_with_text_gives_some_and_is_not_edited(head, pieces):
    page = Document(f"{head}<p>Hello</p>{''.join(pieces)}")
    before = etree.tostring(page.root)
    assert main_text(page)
    assert etree.tostring(page.root) == before

"""Each quick test that spares a poll some work must agree with the work that it spares."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin import SitePollable
from ujin.config.environment import Options
from ujin.config.yamlfile import shipped
from ujin.diff import diff_values
from ujin.errors import Blocked
from ujin.extract.container import paragraphs_reach
from ujin.extract.layout import vocabulary
from ujin.extract.text import content_lines, furniture
from ujin.extract.tree import parse_html
from ujin.store.baseline import Page
from ujin.transforms.focus import WholeChange
from ujin.transforms.numbers import may_have_points, points_of

URL = "http://127.0.0.1/"
STEADY = [f"Clause {name} stays." for name in "abcdef"]
LINES = st.lists(
    st.builds(
        str.format,
        st.sampled_from(["${}", "{} zł", "{}p", "{} cents", "Fee: {} EUR", "{} left", "{}", "Hi"]),
        st.sampled_from(["5", "1,200", "19.99", "٣٥"]),
    ),
    max_size=4,
)


def change_between(old, new):
    old, new = ("\n".join([*STEADY, *lines]) for lines in (old, new))
    return WholeChange({"diff": diff_values(old, new), "payload": new})


@given(LINES, LINES)
def test_a_change_is_spared_the_search_for_numbers_only_if_it_has_none(old, new):
    change = change_between(old, new)
    points = points_of([part.difference for part in change.parts], change.payload)
    assert may_have_points(change.diff, change.payload) or not points


@pytest.mark.parametrize(("line", "is_searched"), [("Fee: {} EUR", True), ("Article {}", False)])
def test_a_long_change_is_searched_for_numbers_if_it_has_a_price(line, is_searched):
    change = change_between(["Hello", line.format(5)], ["Goodbye", line.format(6)])
    assert may_have_points(change.diff, change.payload) == is_searched


@pytest.mark.parametrize("counter", shipped("furniture")["counters"], ids=lambda c: c[:20])
@given(data=st.data())
def test_every_counter_has_a_hint(counter, data):
    line = data.draw(
        st.from_regex(counter, fullmatch=True, alphabet=st.characters(codec="latin-1"))
    )
    assert vocabulary("counter_hints").search(line)


PARTS = st.sampled_from(
    ["<p>Some words", "<p hidden>Hidden words", "<nav><p>Menu</p></nav>", "<div>Loose</div>"]
) | st.sampled_from(["<p>A <aside>note</aside>", "<p><object><p>Inner</p></object>", "<p> "])


@given(st.lists(PARTS, max_size=8))
def test_paragraphs_never_reach_more_than_the_content_has(parts):
    root = parse_html(f"<body>{''.join(parts)}")
    size = sum(map(len, content_lines(root)))
    assert not paragraphs_reach(root, size + 1, without=set(furniture(root)))
    assert paragraphs_reach(root, 10, without=set(furniture(root))) or "<p>Some words" not in parts


def poll(html, **keys):
    pages = [Page(html.encode(), URL, "text/html", 200)]
    return SitePollable(URL, **keys).decide(None, pages, "", Options())[0]


CHALLENGE = "<title>Just a moment...</title><script>window._cf_chl_opt = {}</script><main>"


@pytest.mark.parametrize(
    "keys", [{}, {"compare": "html"}, {"compare": "links"}, {"selectors": [".gone"]}]
)
def test_a_challenge_is_refused_however_the_page_is_read(keys):
    padding = f"<a href='/{'x' * 2000}'>Help</a><i class='{'x' * 2000}'></i>"
    with pytest.raises(Blocked, match="Cloudflare"):
        poll(CHALLENGE + padding, **keys)


def test_a_long_page_that_has_the_markers_of_a_challenge_is_read():
    assert "How it works." in poll(CHALLENGE + "How it works. " * 200).payload["text"]

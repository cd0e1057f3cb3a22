"""What does not deserve an alert: `compare: main`, and the rules that a preview proposes."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from ujin.diff.churn import patterns_for
from ujin.poll.view import CompareKeys, view
from ujin.store.baseline import Page

TEXT = "<h1>Terms</h1><p>" + "We keep your data for thirty days. " * 12 + "</p>"


def main(extra):
    return view(
        Page(f"<main>{TEXT}{extra}</main>".encode(), content_type="text/html"),
        CompareKeys(compare="main"),
        1,
    )


@pytest.mark.parametrize(
    "part",
    [
        "<div><button>Copy {}</button></div>",
        "<div class='adSlot top'>Buy {}</div>",
        "<ul class=related-posts><li><a href=/x>Story {}</a></ul>",
        "<div role=dialog>We use {} cookies</div>",
        "<a href=#main>Skip to content {}</a>",
        "<time datetime=2025-01-01>{} hours ago</time>",
        "<a href='/x?session={}'>Contact</a>",
    ],
)
def test_main_leaves_out(part):
    assert main(part.format(1)).fingerprint == main(part.format(2)).fingerprint


@pytest.mark.parametrize(
    "part",
    [
        "<section id=advertising>We sell to {}</section>",
        "<div class='cookie-policy has-comments'>{} cookies</div>",
        "<h3><button aria-expanded=false>Question {}</button></h3>",
        "<div class='plan recommended'>Pay {}</div>",
        "<div class='promo-terms ads-policy doc-comments'>Pay {}</div>",
        "<aside class='admonition warning'>Logs are kept {} days</aside>",
        "<ins datetime=2025-01-01>Those closed {} days ago are erased</ins>",
        "<div class=comments>" + "A long reply. " * 99 + "{}</div>",
        "<time datetime=2025-01-0{}>3 hours ago</time>",
    ],
)
def test_main_keeps(part):
    assert main(part.format(1)).fingerprint != main(part.format(2)).fingerprint


@given(st.text("ab ([*\\$.|", max_size=12), st.text("cd )?+^{", max_size=12), st.integers(0, 10**7))
def test_a_proposed_pattern_takes_only_the_number_out(before, after, later):
    line = f"Seen {before} {{}} times {after}".replace
    [pattern] = patterns_for([line("{}", "1", 1)], [line("{}", "2", 1)], [])
    assert regex.sub(pattern, "", line("{}", f"{later:,}", 1)) == line("{}", "", 1)

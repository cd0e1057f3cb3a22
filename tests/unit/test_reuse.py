"""What is stored with a baseline saves parsing, and gives the result that parsing would."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.test_grading import URL, pages, policy
from ujin import RssPollable, SitePollable
from ujin.config.environment import Options
from ujin.errors import Doubtful
from ujin.extract import tree
from ujin.poll import doubts, rss, site, view
from ujin.store.baseline import Page

OPTIONS = Options()


def decide(source, baseline, new, **keys):
    """The result, and the new baseline as the database would give it back."""
    result, _, baseline = source.decide(baseline, new, "", OPTIONS, cautious=True, **keys)
    payload, memory = json.loads(json.dumps([baseline.payload, baseline.memory]))
    return result, replace(baseline, payload=payload, memory=memory)


@pytest.fixture
def parses(monkeypatch):
    made, parse = [], tree.parse_html
    for module in (tree, doubts):
        monkeypatch.setattr(module, "parse_html", lambda text: made.append(text) or parse(text))
    return made


@pytest.mark.parametrize("compare", ["text", "auto"])
def test_an_edit_takes_one_parse(parses, compare):
    source, baseline = SitePollable(URL, compare=compare), None
    for fee in (1, 2, 3):
        parses.clear()
        result, baseline = decide(source, baseline, pages(policy(inside=f"<p>The fee is {fee}")))
    assert (result.diff["added"], len(parses)) == (["The fee is 3"], 1)


def test_an_upgraded_library_raises_no_alert(monkeypatch):
    source = SitePollable(URL)
    _, baseline = decide(source, None, pages(policy()))
    lines = view.text.visible_lines
    monkeypatch.setattr(view.text, "visible_lines", lambda *a, **k: ["Now seen", *lines(*a, **k)])
    monkeypatch.setattr(site, "reader_id", lambda: "newer")
    result, _ = decide(source, baseline, pages(policy("<!-- again -->")))
    assert (result.changed, result.minor) == (False, None)


PARTS = st.sampled_from(
    [
        *(f"<nav><a href=/>{word}</a></nav>" for word in ("Home", "Shop")),
        "<div>Home</div>",
        *(f"<p>Posted {n} hours ago by Ann</p>" for n in (1, 2)),
        *(f"<div><h3>{name}</h3><p>A thing that is sold here</p></div>" for name in "AB"),
        *(f"<table><tr><th>a<th>b<tr>{cells}</table>" for cells in ("<td>1<td>", "<td><td>1")),
        "<ol><li>First this<li>Then that</ol>",
        "<ol><li>Then that<li>First this</ol>",
    ]
)
KEYS = [{}, {"compare": "text"}, {"compare": "main"}, {"ignore": r"\d"}, {"alert_if": "Shop"}]
VERSIONS = st.lists(st.lists(PARTS, max_size=3).map("".join), min_size=3, max_size=5)


@settings(max_examples=80)
@given(VERSIONS, st.sampled_from(KEYS))
def test_a_page_is_judged_as_if_its_baseline_were_parsed_again(versions, keys):
    source, baseline = SitePollable(URL, **keys), None
    for poll, parts in enumerate(versions):
        new = pages(policy(inside=parts))
        forgotten = {"reader": None, "blocks": None}
        bare = baseline and replace(baseline, memory=baseline.memory | forgotten)
        expected, _ = decide(source, bare, new, poll=poll)
        result, baseline = decide(source, baseline, new, poll=poll)
        assert replace(result, ts=0) == replace(expected, ts=0)


@pytest.mark.parametrize(
    ("was", "now", "is_alert"), [("nav", "div", True), ("div", "nav", False)], ids=["in", "out"]
)
def test_a_line_that_has_moved_in_or_out_of_the_content_is_judged_where_it_last_stood(
    was, now, is_alert
):
    source, baseline = SitePollable(URL), None
    for fee, tag in ((1, was), (2, was), (2, now)):
        inside = f"<p>The fee is {fee}</p><{tag}>Refunds are free</{tag}>"
        result, baseline = decide(source, baseline, pages(policy(inside=inside)))
    assert (result.changed, result.minor) == (False, None)
    result, _ = decide(source, baseline, pages(policy(inside="<p>The fee is 2</p>")))
    assert result.changed == is_alert


def test_content_that_collapses_under_a_far_longer_menu_is_doubted():
    menu = "".join(f"<li><a href=/{n}>Department number {n}</a>" for n in range(900))
    page = f"<nav><ul>{menu}</ul></nav><main><h1>Hours</h1><p>{{}}</main>"
    source = SitePollable(URL)
    _, baseline = decide(source, None, pages(page.format("We are open every day. " * 25)))
    with pytest.raises(Doubtful, match="the reply shrank"):
        decide(source, baseline, pages(page.format("Back soon")))


def entry(number, title="Story"):
    return (
        f"<item><title>{title} {number}</title><link>/{number}</link><pubDate>3/4/2024</pubDate>"
        "<description><![CDATA[<p>On </item> and <item>]]></description></item>\n"
    )


def feed(entries, head="", root="", end="</channel></rss>", url=URL):
    text = f"<rss version='2.0' {root}><channel><title>News</title>{head}{''.join(entries)}{end}"
    return [Page(text.encode(), url, "application/rss+xml", 200)]


OLD = [entry(number) for number in range(60)]


@pytest.mark.parametrize("old", [OLD, [*OLD, OLD[3]]], ids=["distinct", "repeated"])
def test_only_the_new_entries_of_a_long_feed_are_parsed(monkeypatch, old):
    source, counts, parse = RssPollable(URL), [], rss.parse_feed
    _, baseline = decide(source, None, feed(old, "<lastBuildDate>1</lastBuildDate>"))
    monkeypatch.setattr(rss, "parse_feed", lambda *a: counts.append(len(e := parse(*a))) or e)
    result, _ = decide(
        source, baseline, feed([entry(99), *old], "<lastBuildDate>2</lastBuildDate>")
    )
    assert result.payload["new_urls"] == [f"{URL}99"]
    assert sum(counts) <= 3


@pytest.mark.parametrize(
    "new",
    [
        feed([entry(99), *OLD[:-1]]),
        feed([*OLD[::-1], OLD[5], entry(99)]),
        feed([entry(0, "Retitled"), *OLD[1:]]),
        feed(OLD, head="<language>en-gb</language>"),
        feed(OLD, root="xml:base='http://127.0.0.2/'"),
        feed(OLD, url="http://127.0.0.3/"),
        feed([*OLD[:30], "<language>en-us</language>", *OLD[30:]]),
        feed([entry(99), *OLD], end=""),
        feed([entry(99), *OLD], end="<item><title>Cut"),
        feed([f"<!-- {entry(98)} -->", "<item/>", *OLD]),
    ],
)
def test_a_long_feed_reads_as_if_it_were_parsed_whole(new):
    source = RssPollable(URL)
    _, baseline = decide(source, None, feed(OLD))
    assert source.read_after(baseline, new, OPTIONS) == source.read(new, OPTIONS)
    assert source.recall_reading(baseline, OPTIONS) == source.read(feed(OLD), OPTIONS)

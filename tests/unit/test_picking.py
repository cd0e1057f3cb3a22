"""Picking parts of a page, and the other pure parts of the dashboard's watch form."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config import seconds_in
from ujin.diff import diff_text
from ujin.diff.words import first_lines
from ujin.errors import ConfigError
from ujin.extract.document import Document
from ujin.extract.inert import Asset, inert_copy
from ujin.extract.listing import Listing, ScrapeRules
from ujin.extract.parts import PageParts
from ujin.extract.selectors import selector_for, shown_matches
from ujin.extract.text import text_of
from ujin.extract.tree import parse_html
from ujin.jobs.parse import Defaults, parse_target
from ujin.web.ui import diffs
from ujin.web.ui.conditions import ConditionForm
from ujin.web.ui.draft import WatchForm
from ujin.web.ui.picker import VERBS, Picker
from ujin.web.ui.sentences import rule_of

TAGS = ["div", "p", "li", "b", "a href=/x", "h2", "td", "o:p", "x-y", "div class=a", "i id=b"]
TAGS += ["script", "svg", "style", "img src=//a.test onerror=x", "template shadowrootmode=open"]
MARKUP = st.recursive(
    st.sampled_from(["Fee:", "€5", 'a "b"', "&lt;script&gt;", "<!-- c -->", "\xa0"]),
    lambda inner: st.builds(
        lambda tag, parts, times: f"<{tag}>{''.join(parts)}</{tag.split()[0]}>" * times,
        st.sampled_from(TAGS),
        st.lists(inner, max_size=3),
        st.sampled_from([1, 1, 3]),
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<p>A<p class='mt-4 text-red price'>5", "<div><b class='price mb-2'>6</b><p>A</div>"),
        ("<p>A<p class='css-1q2w3e kXpQzA total'>5", "<p class='css-9z8y7x total'>6<p>A"),
        ("<p>A<p class=Cart_sum__1aB2c>5", "<p class=Cart_sum__9zY8x>6<p>A"),
        ("<p>A<p class='in-stock left-over'>B<p class='in-stock units'>5", "<p class=units>6"),
        ("<p>A<p id=p-88231 itemprop=price>5", "<p id=p-1 itemprop=price>6<p>A"),
        (
            "<div id=a><i class=n>1</i></div><div id=b><i class=n>5</i></div>",
            "<div id=b><p><i class=n>6</i></p></div><div id=a><i class=n>1</i></div>",
        ),
        (
            "<table><tr><th>Tax<td>1<tr><th>Fee<td>5</table>",
            "<table><tr><th>New<td>0<tr><th>Tax<td>1<tr><th>Fee<td>6</table>",
        ),
        ("<dl><dt>Tax<dd>1<dt>Fee<dd>5</dl>", "<div><dl><dt>Fee<dd>6<dt>Tax<dd>1</dl></div>"),
        ("<p>Tax: 1<p>Fee: 5", "<p>New<p>Tax: 1<p>Fee: 6"),
    ],
)
def test_a_selector_survives_a_small_redesign(before, after):
    [element] = parse_html(before).xpath("//*[contains(text(), '5')]")
    [match] = shown_matches(parse_html(after), selector_for(element))
    assert text_of(match)[-1] == "6"


def test_a_name_that_differs_between_two_fetches_is_not_used():
    first, second = (parse_html(f"<p>A<p id={name} class=fee>5") for name in ("oak", "elm"))
    assert selector_for(second.xpath("//p")[1], [first]) == ".fee"


def test_a_part_that_is_ignored_by_position_hides_nothing_new():
    selector = selector_for(parse_html("<p>1<p>2").xpath("//p")[1], strict=True)
    assert shown_matches(parse_html("<p>0<p>1<p>2"), selector) == []


def three(template):
    return "".join(template.format(n=n, name=name) for n, name in enumerate("ABC", 1))


@pytest.mark.parametrize(
    ("markup", "first", "count"),
    [
        (
            "<table><tr><th>Plan<th>Seats" + three("<tr><td>{name}<td>{n}0"),
            {"plan": "A", "seats": "10"},
            3,
        ),
        (
            "<ol>" + three("<li><b>{n}.</b> <a href=/{n}>{name}</a> <i>{n} hours ago</i>"),
            {"title": "A", "url": "http://a.test/1"},
            3,
        ),
        (
            "".join(
                "<div class=row>"
                + three(
                    f"<div class=card><h2>{{name}}{row}</h2><del>€9</del>"
                    "<p class=now><b>€</b><b>{n}</b></p></div>"
                )
                + "</div>"
                for row in range(2)
            ),
            {"title": "A0", "old_price": "€9", "price": 1},
            6,
        ),
    ],
)
def test_a_run_gives_its_items_and_their_fields(markup, first, count):
    page = Document(markup, "http://a.test/")
    [number] = [one["number"] for one in Picker([page]).view(WatchForm())["parts"][:1]]
    draft, _ = Picker([page]).pick(WatchForm(url=page.url), "click", number)
    config = draft.source()["config"]
    listing = Listing(ScrapeRules.parse({key: config[key] for key in ("item_selector", "fields")}))
    listing.add(page)
    assert (listing.items[0], len(listing.items)) == (first, count)


def test_paragraphs_are_no_run():
    root = parse_html(three("<p>Clause {n} says <b>{name}</b>, and <a href=/{n}>more</a>."))
    assert PageParts(root).runs == []


@given(MARKUP, st.data())
def test_any_pick_gives_a_form_that_finds_what_was_picked(markup, data):
    picker = Picker([Document(f"<body><p>Top</p>{markup}", "http://a.test/")])
    draft = WatchForm(url="http://a.test/", what="site")
    for part in picker.parts.listed():
        found = shown_matches(picker.page.root, selector_for(part.element))
        assert found == [part.element]
    numbers = [one["number"] for one in picker.view(draft)["parts"]]
    for _ in range(3):
        picks = st.tuples(st.sampled_from(VERBS), st.sampled_from(numbers))
        draft, _ = picker.pick(draft, *data.draw(picks))
        parse_target(draft.kind, draft.source()["config"], Defaults())


@given(MARKUP, st.sampled_from(["</style><script>", "a{b:url(//a.test)}", "@import '//a.test';"]))
def test_a_copy_has_no_script_and_no_address(markup, css):
    page = Document(f"<link rel=stylesheet href=/s>{markup}", "http://b.test/")
    copy = inert_copy(page, {"http://b.test/s": Asset(css.encode(), "text/css")}, {})
    assert not parse_html(copy).xpath("//script | //svg | //@onerror | //@href[. != '#']")
    assert "a.test" not in copy


@given(st.lists(st.text("ab|\\.(語 1", min_size=1).filter(str.strip), min_size=1, max_size=3))
def test_words_come_back_from_their_regex(phrases):
    words = ", ".join("a" + " ".join(phrase.split()) for phrase in phrases)
    form = ConditionForm("added_matches", words=words)
    assert ConditionForm.of_transforms(form.applied([], "site"), "site") == form


@pytest.mark.parametrize(
    ("when", "sentence", "choice"),
    [
        ({"field": "price", "below": 20}, "the price falls below €20.00", "below"),
        ({"field": "price", "dropped_by": "10%"}, "the price has dropped by 10%", "dropped_by"),
        ({"field": "price", "lowest_in": "90d"}, "the price is its lowest in 90d", "own"),
        ({"added_matches": "a+"}, "text that matches a+ appears", "own"),
        ({"asks": "Is it red?"}, "a model answers yes to “Is it red?”", "own"),
        (
            {"all": [{"field": "price", "above": 5}, {"field": "in_stock", "equals": True}]},
            "the price rises above €5.00 and it is back in stock",
            "own",
        ),
    ],
)
def test_a_rule_is_said_and_is_kept_by_the_form(when, sentence, choice, monkeypatch):
    monkeypatch.setenv("UJIN_LLM_BASE_URL", "http://127.0.0.1/v1")
    monkeypatch.setenv("UJIN_LLM_MODEL", "never-asked")
    transforms = [{"kind": "limit", "config": {"count": 1}}, {"kind": "when", "config": when}]
    config = {"url": "http://a.test/", "transforms": transforms, "sinks": ["stdout"]}
    job = parse_target("product", config, Defaults())
    assert rule_of(job, "EUR") == f"It alerts you when {sentence}."
    form = ConditionForm.of_transforms(transforms, "product")
    assert (form.when, form.applied(transforms, "product")) == (choice, transforms)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5 minutes", 300), ("1 Hour and 30 mins", 5400), ("2 days, 1h", 176400), ("3secs", 3)],
)
def test_a_duration_in_words(text, seconds):
    assert seconds_in(text, "it") == seconds


@pytest.mark.parametrize("text", ["15", "1.5", "1 month", "5 milliseconds", "soon", "0 minutes"])
def test_the_form_refuses_an_unclear_interval(text):
    with pytest.raises(ConfigError, match="minutes"):
        WatchForm(url="http://a.test/", every=text).spec()


@pytest.mark.parametrize(("above", "edited", "below"), [(8, 30, 0), (50, 400, 0), (30, 30, 30)])
def test_no_edited_line_shows_as_removed(above, edited, below):
    old, new = (
        [f"Clause {n}: the notice is {days} days" for n in range(1000, 1000 + edited)]
        for days in (90, 60)
    )
    new = [*(f"Preamble {n}" for n in range(above)), *new, *(f"Annex {n}" for n in range(below))]
    shown = diffs.shown(diff_text("\n".join(old), "\n".join(new)), None, 20)
    for lines in (shown.lines, first_lines(old, new, 300)):
        assert {text for line in lines for how, text in line if how == "removed"} == {"90"}
    count = sum(1 + (len(line) > 1) for line in shown.lines)
    assert count + shown.left_out == len(old) + len(new)

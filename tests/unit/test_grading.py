"""Which changes `compare: auto` takes for alerts, and which for minor ones."""

import time
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ujin import HttpPollable, SitePollable
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.extract.layout import blocks_of
from ujin.extract.text import visible_lines
from ujin.extract.tree import parse_html
from ujin.store.baseline import Page

URL = "http://127.0.0.1/"
SUBJECTS = "orders returns delivery payment accounts privacy cookies disputes liability".split()  # noqa: SIM905
CLAUSES = "".join(
    f"<h2>About {name}</h2><p>{f'This clause says how we deal with {name}, and what you may expect. ' * 5}</p>"
    for name in SUBJECTS
)


def policy(above="", inside="", below=""):
    return f"<body>{above}<div><h1>Terms</h1>{inside}{CLAUSES}</div>{below}</body>"


def pages(html):
    return [Page(html.encode(), URL, "text/html; charset=utf-8", 200)]


def results(*versions, source=None, every=1, age=0, rules=(), **keys):
    """The result of each version after the first, with `every` polls from one to the next."""
    source, baseline, found = source or SitePollable(URL, **keys), None, []
    for number, html in enumerate(versions):
        baseline = baseline and replace(baseline, ts=time.time() - age, noise_rules=tuple(rules))
        result, _, baseline = source.decide(
            baseline, pages(html), "", Options(), poll=number * every
        )
        found.append(result)
    return found[1:]


def grades(*versions, **keys):
    """A letter for each change: A for an alert, m for a minor one, and a dot for none."""
    return "".join(
        "A" if r.changed else "m" if r.minor else "." for r in results(*versions, **keys)
    )


def both(template, old, new):
    return template.replace("$", old), template.replace("$", new)


FURNITURE = [
    (policy("<nav><a href=/>$</a></nav>"), "a menu"),
    (policy("<div class=siteNavBar><a href=/>$</a></div>"), "a menu"),
    (policy("<div><a href=/>$</a></div>"), "a menu"),
    (policy("<header><p>$</p></header>"), "the header"),
    (policy("<div>Free shipping on $</div>"), "a promotion"),
    (policy("<div class=top-banner>Meet us at $ <a href=/>Go</a></div>"), "a promotion"),
    (policy(inside="<div class=ad-slot>Buy $</div>"), "an advert"),
    (policy(inside="<ul class=related-posts><li><a href=/>$</a></ul>"), "a list of related pages"),
    (policy(inside="<select><option>$</select>"), "a form"),
    (policy(below="<footer><p>$</p></footer>"), "the footer"),
    (policy(below="<x-footer>$</x-footer>"), "the footer"),
    (policy(below="<div><div><ul><li><a href=/>$</a></ul></div></div>"), "the footer"),
    (policy(below="<aside><p>$</p></aside>"), "a sidebar"),
    (policy(below="<div role=dialog>$</div>"), "a pop-up"),
    (policy(below=f"<div id=CybotCookiebotDialog>{CLAUSES * 2}<p>$</div>"), "a cookie banner"),
    ("<nav><a href=/>$</a></nav><main><p>Open</main>", "a menu"),
]


@pytest.mark.parametrize(("template", "part"), FURNITURE, ids=lambda value: value[-20:])
def test_a_change_in_the_furniture_is_minor_and_says_where(template, part):
    [result] = results(*both(template, "Kettles", "Teapots"))
    assert (result.outcome, result.minor) == ("unchanged", f"only {part} changed")
    assert "Teapots" in result.diff["added"][0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Posted 3 hours ago", "Posted a day ago"),
        ("vor 3 Stunden", "vor 2 Tagen"),
        ("vor einer Stunde", "vor 2 Stunden"),
        ("il y a une heure", "il y a un jour"),
        ("Just Now", "An Hour Ago"),
        ("1,204 views", "1.3k views"),
        ("12 people are looking at this", "9 people are looking at this"),
        ("Page generated in 0.021 seconds", "Page generated in 0.3 seconds"),
        ("Last checked 2026-01-02 10:00:01", "Last checked 2026-01-03 11:30:07"),
        ("© 2025 Acme", "© 2026 Acme"),
    ],
)
def test_a_counter_is_minor_unless_it_is_all_that_the_page_has(old, new):
    [result] = results(*both("<h1>Kettle</h1><p>It boils water.<p>$", old, new))
    assert result.minor == "only a counter changed"
    assert grades(*both("<h1>Kettle</h1><p>$", old, new)) == "A"


CONTENT = [
    (policy(inside="<p>Last updated $ May 2026"), "1", "2"),
    (policy("<div><p>Effective $ May 2026</div>"), "1", "2"),
    (policy(inside="<p><a href=/>$</a>"), "Old list", "New list"),
    (policy(inside="<aside class=warning>$</aside>"), "Keep it dry", "Keep it cool"),
    (policy(inside="<section id=social><h2>Social</h2><p>$</section>"), "We post", "We listen"),
    (policy("<header><p>$</header>"), "Welcome", "We are closed on Monday"),
    (policy("<header><div role=alert>$</div></header>"), "Buses run", "Buses stop at five"),
    (policy("<div class=banner>$ <a href=/>More</a></div>"), "Hello", "Payments are degraded"),
    (policy("<div class=banner>$</div>"), "We are in Leeds", "We have moved to York"),
    (policy(below="<div><div><ul><li><a href=/>tool $</a></ul></div></div>"), "1.2", "1.3"),
    (f"<main><p>Menu</main><div>{CLAUSES}<p>Fee: $</div>", "ten", "six"),
    (f"<div class=has-sidebar><div class=sticky-footer>{CLAUSES}<p>$</div></div>", "Yes", "No"),
    (f"<nav>{CLAUSES}<p>$</nav><p>Contact", "Yes", "No"),
    ("<h1>Jobs</h1><ul><li><a href=/a>Chef</a><li><a href=/b>$</a></ul>", "Waiter", "Porter"),
    ("<nav><a href=/a>Chef</a><p><a href=/b>$</a></nav>", "Waiter", "Porter"),
    ("<h1>Café</h1><p>A quiet place by the old harbour wall.<p class=menu>Soup €$", "4", "5"),
    ("<main><h1>Kettle</h1><p>It boils water.</p><aside>€$</aside></main>", "20", "18"),
    ("<main><article><header>Ann, $ May</header><p>Hello there</article></main>", "1", "2"),
    ("<h1>Kettle</h1><p>€20</p><form><button>$</button></form>", "Add to cart", "Sold out"),
    ("<p>Thread<p>Posted 1 hour ago, with $ replies", "3", "4"),
]


@pytest.mark.parametrize(("template", "old", "new"), CONTENT, ids=lambda value: value[-20:])
def test_a_change_in_the_content_is_an_alert_each_time(template, old, new):
    first, second = both(template, old, new)
    assert grades(first, second, first) == "AA"


def test_an_alert_leads_with_the_content():
    template = policy("<nav><a href=/>Shop $</a></nav>", "<p>The fee is $ pounds")
    [result] = results(*both(template, "10", "15"))
    assert result.diff["summary"] == "The fee is 10 pounds → The fee is 15 pounds"
    assert result.diff["added"] == ["The fee is 15 pounds", "Shop 15"]
    assert "Shop 15" in result.payload["text"]


def test_only_a_site_with_no_selectors_is_graded_by_default():
    versions = both(FURNITURE[0][0], "Kettles", "Teapots")
    assert [grades(*versions, **keys) for keys in ({"compare": "text"}, {"selectors": ["a"]})] == [
        "A",
        "A",
    ]
    assert grades(*versions, source=HttpPollable(URL)) == "A"
    assert grades(*versions, source=HttpPollable(URL, compare="auto")) == "m"


def test_exclude_and_ignore_still_apply():
    template = policy("<nav>$</nav>", "<p class=x>$</p><p>Code $ here")
    assert grades(*both(template, "A1", "B2"), exclude=[".x"], ignore=[r"[AB]\d(?= here)"]) == "m"


def test_a_new_layout_with_the_same_words_is_no_alert():
    line = "<p><a href=/>Contact us</a></p>"
    assert (
        grades(
            policy("<nav>A</nav>").replace("</div>", f"{line}</div>"),
            policy("<nav>B</nav>", below=f"<footer>{line}"),
        )
        == "m"
    )


def cards(*pairs, card="<div><h3>{}</h3><div><p>{}</p><button>Buy</button></div></div>"):
    return f"<main><h1>Shop</h1><div>{''.join(card.format(*pair) for pair in pairs)}</div></main>"


@pytest.mark.parametrize(
    "card",
    [
        "<div><h3>{}</h3><div><p>{}</p><button>Buy</button></div></div>",
        "<div><p>{1}</p><p>{0}</p></div>",
        "<h3>{}</h3><p>It costs {} today</p>",
        "<dt>{}</dt><dd>{}</dd>",
        "<p>{}</p><p>{}</p>",
        "<p>{} for {}</p>",
    ],
)
def test_shuffled_cards_are_minor_but_swapped_prices_are_not(card):
    first = cards(("Kettle", "€10"), ("Toaster", "€20"), card=card)
    [shuffled] = results(first, cards(("Toaster", "€20"), ("Kettle", "€10"), card=card))
    assert shuffled.minor == "the blocks were only reordered"
    assert grades(first, cards(("Kettle", "€20"), ("Toaster", "€10"), card=card)) == "A"


@pytest.mark.parametrize(
    "template",
    [
        "<h2>We collect</h2><ul><li>{}<li>Name</ul><h2>We never collect</h2><ul><li>{}<li>Age</ul>",
        "<h2>We collect</h2><p>{}<h2>We never collect</h2><p>{}",
        "<ol><li>{}<li>{}</ol>",
        "<pre>{}\n{}</pre>",
    ],
)
def test_a_move_that_changes_the_meaning_is_an_alert(template):
    assert grades(template.format("Health", "Income"), template.format("Income", "Health")) == "A"


def test_a_value_that_changes_column_is_an_alert_beside_a_minor_change():
    table = "<nav>{}</nav><table><tr><th>Name<th>In<th>Out<tr><td>Ann{}</table>"
    assert grades(table.format("A", "<td>x<td>"), table.format("B", "<td><td>x")) == "A"


def test_variants_that_keep_alternating_become_minor_and_hide_no_edit():
    a, b = both("<h1>Acme</h1><p>$</p><p>Fee: 10", "Build things faster", "Ship your work sooner")
    assert grades(a, b, a, b, a, b.replace("10", "15")) == "AAmmA"
    assert grades(a, b, a, b, a, every=50) == "AAAA"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The fee for each order is 10", "The fee for each order is 15"),
        ("In stock now", "Sold out everywhere"),
        ("All systems are running well", "We are investigating errors in the API"),
        ("Mardi", "Jeudi"),
        ("Duty chemist: Ann Smith", "Duty chemist: Bob Jones"),
    ],
)
def test_a_number_or_a_state_that_returns_is_news(old, new):
    assert grades(*both(policy(inside="<p>$</p>"), old, new) * 5) == "A" * 9


TIPS = [f"Our customers tell us about {name} and why it matters to them" for name in SUBJECTS]


def test_a_part_that_moves_on_most_polls_is_learned_sooner_at_the_edge():
    edge = [policy(below=f"<div><p>Build {n}.{n * 7}</div>") for n in range(7)]
    assert grades(*edge) == "AAmmmm"
    core = [policy(inside=f"<p>{tip}</p>") for tip in TIPS[:7]]
    assert grades(*core, core[0].replace("About returns", "No returns")) == "AAAmmmA"
    assert "keeps moving" in results(*core)[-1].minor


def test_a_part_that_moves_with_the_furniture_is_learned_however_seldom():
    versions = [policy(f"<nav>{s}</nav>", below=f"<p>Release {n}") for n, s in enumerate(SUBJECTS)]
    assert grades(*versions[:5], every=20) == "AAmm"


@pytest.mark.parametrize(
    ("versions", "keys"),
    [
        ([policy(inside=f"<p>{tip}</p>") for tip in TIPS], {"every": 3}),
        ([policy(inside=f"<p>{tip}</p>") for tip in TIPS], {"age": 86400}),
        ([policy(inside=f"<p>Gold costs €{n}</p>") for n in range(9)], {}),
        ([policy(inside=f"<p>The river is at {n * 4 % 9} cm</p>") for n in range(9)], {}),
        ([policy(inside="".join(f"<p>{t}" for t in TIPS[n::-1])) for n in range(9)], {}),
        ([f"<h1>Latest</h1><p>{tip}" for tip in TIPS], {}),
        ([f"<h1>Queue</h1><p>Now serving {n}" for n in range(9)], {}),
    ],
    ids=["seldom", "daily", "price", "reading", "growing list", "no body", "counter page"],
)
def test_content_that_often_changes_is_never_learned_away(versions, keys):
    assert grades(*versions, **keys) == "A" * 8


def rules_from(old, new, **keys):
    source = SitePollable(URL, **keys)
    return source.change_between(pages(old), pages(new), Options()).narrowest_rules()


@pytest.mark.parametrize("keys", [{}, {"compare": "text"}, {"selectors": ["body"]}])
def test_a_dismissed_value_hides_only_that_value(keys):
    def page(queue, fee=10):
        return f"<h1>Desk</h1><p>Queue length {queue}, and the fee is {fee}</p><p>Open"

    rules = rules_from(page(3), page(8), **keys)
    assert [rule.kind for rule in rules] == ["value"]
    assert grades(page(8), page(120), page(5, fee=15), rules=rules, **keys) == "mA"


def test_a_dismissed_place_hides_only_a_short_text_there():
    versions = [policy(inside=f"<p>{text}</p>") for text in (*TIPS[:3], TIPS[3] * 9)]
    [rule] = rules_from(*versions[:2])
    assert str(rule) == 'up to 124 characters between "Terms" and "About orders"'
    edited = versions[0].replace("About returns", "No returns")
    assert grades(*versions[1:3], policy(), edited, versions[3], rules=[rule], every=9) == "mmAA"


def test_a_dismissed_reordering_and_what_cannot_be_dismissed():
    old, new = "<ol><li>One<li>Two</ol>", "<ol><li>Two<li>One</ol>"
    assert grades(old, new, new + "Three", rules=rules_from(old, new)) == "mA"
    with pytest.raises(ConfigError, match="most of the text"):
        rules_from(policy(), "<h1>Terms</h1><p>Gone")


TAGS = (
    "p,div,nav,footer,main,h1,a href=/,ul,li,pre,br,td,form,i hidden,div class=promo,/div,/a,!--x--"
)
markup = st.lists(
    st.sampled_from([f"<{tag}>" for tag in TAGS.split(",")]) | st.text("ab1€ \n\xa0", max_size=6)
).map("".join)


@given(markup)
def test_the_blocks_are_the_visible_lines(html):
    assert [block.text for block in blocks_of(parse_html(html))] == visible_lines(parse_html(html))


@given(markup, markup, st.integers(0, len(SUBJECTS) - 1))
def test_an_edited_clause_is_an_alert_whatever_surrounds_it(above, below, n):
    old = f"<body><section>{above}</section><article><h1>Terms</h1>{CLAUSES}</article>{below}"
    assume("Terms" in visible_lines(parse_html(old)))
    assert grades(old, old.replace(f"deal with {SUBJECTS[n]},", "never deal,", 1)) == "A"


@given(st.permutations(range(6)))
def test_any_shuffle_of_cards_is_minor(order):
    items = [(name, f"€{n % 3}") for n, name in enumerate(SUBJECTS[:6])]
    assert grades(cards(*items), cards(*(items[n] for n in order))) in "m."

"""Conditions with memory, and what a message tells of a change after its transforms."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.diff import diff_values
from ujin.diff.data import diff_record
from ujin.errors import ConfigError
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.sinks import markup
from ujin.sinks.fitting import Layout, fit
from ujin.sinks.message import compose
from ujin.store import Database, SeriesStore
from ujin.store.outbox import has_news
from ujin.store.series import NewPoints, add_points
from ujin.transforms.chain import Past, run_chain
from ujin.transforms.focus import WholeChange
from ujin.transforms.numbers import Point, SeriesKey, points_of
from ujin.transforms.when import When

DAY, URL = 86400, "https://shop.test/p"


async def events_for(transforms, *payloads):
    """The events that each payload gives, one day after the one before."""
    steps, past, found = parse_outputs(transforms, (), Defaults()).transforms, Past(series={}), []
    for day, (old, new) in enumerate(pairwise([None, *payloads])):
        compare = diff_record if isinstance(new, dict) and "title" in new else diff_values
        event = {"id": "e", "job_id": "it", "url": URL, "ts": day * DAY, "payload": new}
        event |= {"first": not day, "diff": compare(old, new) if day else None}
        events, _, past.states = await run_chain(steps, event, past, Options())
        for point in points_of([part.difference for part in WholeChange(event).parts], new):
            past.series.setdefault(point.key, []).append((event["ts"], point.new))
        found.append(events)
    return found


async def alerted(when, *payloads):
    transforms = [{"when": one} for one in (when if isinstance(when, list) else [when])]
    return [n for n, events in enumerate(await events_for(transforms, *payloads)) if events]


def text(event, style=markup.PLAIN, public_url=None):
    return fit(compose(event, None, public_url), Layout(style, style, lambda title, body: True))[1]


async def told(transforms, *payloads):
    """The messages for the last payload, without their last line, which is the link."""
    events = (await events_for(transforms, *payloads))[-1]
    return [text(event).rpartition("\n")[0] for event in events if has_news(event)]


def product(price, in_stock=True, currency="EUR", **more):
    return {"title": "Kettle", "price": price, "currency": currency, "in_stock": in_stock} | more


DROP = {"field": "price", "dropped_by": "10%"}
SHAPES = {
    "product": product,
    "list": lambda price: [
        {"name": "Pot", "price": 5},
        *[{"name": "Kettle", "price": price}] * bool(price),
    ],
    "nested": lambda price: {
        "data": [{"id": 1, "price": 5}, {"id": 2, "price": price}][:: 1 if (price or 0) % 3 else -1]
    },
    "text": lambda price: f"€{price}" if price else "Sold out",
    "lines": lambda price: f"Kettle\nNow €{price}\nPot" if price else "Kettle\nPot",
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        ((100, 92, 84, 82, 75), [2, 4]),
        ((100, None, 50, None, 49), [2]),
        ((80, 100, 95, 90), [3]),
        ((100, 91, 100, 91), []),
    ],
)
async def test_a_drop_is_measured_from_the_high_since_the_last_alert(shape, prices, expected):
    assert await alerted(DROP, *map(SHAPES[shape], prices)) == expected


@given(st.lists(st.none() | st.integers(1, 30), min_size=2, max_size=12), st.sampled_from([-1, 1]))
async def test_steps_agree_with_a_plain_model(prices, sign):
    expected, seen = [], []
    for number, price in enumerate(prices):
        if price is not None:
            if any(sign * (price - earlier) >= 5 for earlier in seen):
                expected.append(number)
                seen.clear()
            seen.append(price)
    when = {"field": "price", "rose_by" if sign > 0 else "dropped_by": 5}
    assert await alerted(when, *map(product, prices)) == expected


@pytest.mark.parametrize("when", [DROP, {"field": "price", "below": 90}, {"lowest_in": "9d"}])
async def test_another_currency_or_another_product_is_no_drop(when):
    assert await alerted(when, product(100, currency="USD"), product(79, currency="GBP")) == []
    assert await alerted(when, "$100", "£79") == []
    other = product(20, url="/pot") | {"title": "Pot"}
    assert await alerted(when, product(100, url="/kettle"), other) == []


async def test_each_currency_has_its_own_high():
    prices = product(100, currency="USD"), product(79, currency="GBP"), product(95, currency="USD")
    assert await alerted(DROP, *prices, product(89, currency="USD")) == [3]


STOCKED = {"field": "in_stock", "equals": True}


@pytest.mark.parametrize(
    ("condition", "states", "expected"),
    [
        ({"below": 400}, [(450, False), (380, False), (380, True), (379, True)], [2]),
        ({"below": 400}, [(450, True), (380, True), (380, False), (380, True)], [1, 3]),
        ({"below": 400}, [(380, True), (370, True)], [0]),
        (
            {"dropped_by": 50},
            [(450, False), (390, False), (390, True), (380, True), (330, True)],
            [2, 4],
        ),
        ({"lowest_in": "30d"}, [(450, True), (390, False), (390, True), (400, True)], [2]),
    ],
)
async def test_all_fires_when_the_last_condition_comes_true(condition, states, expected):
    when = {"all": [{"field": "price"} | condition, STOCKED]}
    assert await alerted(when, *(product(*state) for state in states)) == expected


async def test_all_takes_a_text_for_one_record():
    when = {"all": [{"below": 400}, {"added_matches": "In stock"}]}
    pages = "€450\nGone", "€380\nGone", "€380\nIn stock", "€370\nIn stock"
    assert await alerted(when, *pages) == [2]


PYTHON, REMOTE = (
    {"field": "title", "added_matches": "Python"},
    {"field": "place", "equals": "Remote"},
)
JOBS = [
    ("Baker", "Leeds"),
    ("Python lead", "York"),
    ("Clerk", "Remote"),
    ("Python tutor", "Remote"),
]
JOBS = [{"id": n, "title": title, "place": place} for n, (title, place) in enumerate(JOBS)]


@pytest.mark.parametrize("when", [[PYTHON, REMOTE], {"all": [PYTHON, REMOTE]}])
async def test_several_conditions_need_one_record(when):
    assert await alerted(when, JOBS[:1], JOBS[:3], JOBS) == [2]


async def test_a_drop_that_a_later_step_stops_is_no_alert_to_measure_from():
    states = product(100, False), product(80, False), product(79, True)
    assert await alerted([DROP, STOCKED], *states) == [2]


async def test_only_a_threshold_is_told_at_the_first_poll():
    whens = (
        {"field": "price", "below": 20},
        STOCKED,
        DROP,
        {"added_matches": "Kettle"},
        {"above": 1},
    )
    assert [await alerted(when, product(10)) for when in whens] == [[0], [0], [], [], []]
    page = "Shop\nPage 1\nKettle\n€30\nPot\nLadle\nHelp"
    assert [await alerted({"below": limit}, page) for limit in (20, 40)] == [[], [0]]


async def test_lowest_in_counts_what_stood_when_its_period_began():
    when = {"field": "price", "lowest_in": "3d"}
    assert await alerted(when, *map(product, (50, 90, 95, 60, 99, 98, 97, 70))) == [7]
    [message] = await told([{"when": when}], *map(product, (90, 91, 92, 199.9, 49.5)))
    assert message == "Kettle: €199.90 → €49.50 (−75%), lowest in 3 days"
    [message] = await told([{"when": when}], product(90), product(80))
    assert message.endswith("lowest in 3 days (watched for 1 day)")


@pytest.mark.parametrize(
    ("field", "payload", "problem"),
    [
        ("instock", product(5), "no record has; did you mean 'in_stock'?"),
        ("cost", {"data": [{"price": 1}]}, "its fields are price"),
        ("in_stock", product(5, None), "gives no value"),
        ("price", product(None, False), None),
        ("price", {"data": []}, None),
        ("price.value", [{"price": {"value": 1}}, {}], None),
    ],
)
def test_a_field_that_is_never_given_is_a_problem(field, payload, problem):
    when = When.from_config({"field": field, "equals": 1})
    assert problem in when.problem(payload, {}) if problem else when.problem(payload, {}) is None
    assert when.problem(payload, {"given": [field]}) is None


@pytest.mark.parametrize(
    "config", [{"all": [{"field": "a"}]}, {"all": [DROP], "below": 1}, {"all": []}]
)
def test_a_bad_all_is_refused(config):
    with pytest.raises(ConfigError, match="'all'"):
        When.from_config(config)


def shelf(kettle, pot, **more):
    rows = {"Kettle": kettle, "Pot": pot} | more
    return [{"name": n, "price": p, "currency": "GBP", "left": 3} for n, p in rows.items() if p]


ONLY_POT = {"filter": {"key": "name", "op": "eq", "value": "Pot"}}


@pytest.mark.parametrize(
    ("transforms", "new", "messages"),
    [
        ([], shelf(18, 5.5), ["Kettle: £20.00 → £18.00 (−10%)\nPot: £5.00 → £5.50 (+10%)"]),
        ([ONLY_POT], shelf(18, 4, Pan=9), ["Pot: £5.00 → £4.00 (−20%)"]),
        ([ONLY_POT], shelf(None, 5, Pan=9), []),
        ([ONLY_POT], shelf(20, None), ["1 removed: Pot\n- Pot: £5.00, left 3"]),
        ([ONLY_POT, {"when": DROP}], shelf(10, 5), []),
        ([{"select": {"fields": ["name", "left"]}}], shelf(18, 5), []),
        ([{"select": {"fields": ["name"]}}], shelf(18, 5, Pan=9), ["+ Pan"]),
        ([{"rename": {"mapping": {"left": "stock"}}}], [shelf(20, 5)[0] | {"left": 2}, shelf(20, 5)[1]], ["Kettle: stock 3 → 2"]),
        ([{"flatten": {}}], shelf(10, 5, Pan=9), ["Kettle: £20.00 → £10.00 (−50%)", "+ Pan: £9.00, left 3"]),
        ([{"sort": {"key": "price"}}, {"limit": {"count": 1}}], shelf(10, 4), ["Pot: £5.00 → £4.00 (−20%)"]),
        ([{"aggregate": {"by": "currency"}}], shelf(20, 4), ["Pot: price 5.00 → 4.00 (−20%)"]),
    ],
)  # fmt: skip
async def test_a_message_tells_what_the_transforms_have_left(transforms, new, messages):
    assert await told(transforms, shelf(20, 5), new) == messages


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (product(None, False), product(149.5), "Kettle: back in stock, at €149.50"),
        (product(5), product(None, False), "Kettle: sold out"),
        (product(1200, currency="JPY"), product(900, currency="JPY"), "Kettle: ¥1,200 → ¥900 (−25%)"),
        (product(100), product(950, currency="SEK"), "Kettle: €100.00 → 950.00 SEK"),
        (product(5, url=f"{URL}/2"), product(4, url=f"{URL}/2"), f"Kettle: €5.00 → €4.00 (−20%) {URL}/2"),
        ([{"id": 2, "item": "Mug", "left": 5}], [{"id": 2, "item": "Mug", "left": 4}], "Mug: left 5 → 4"),
        ({"a": [{"id": 2, "name": "Mug", "left": 5}]}, {"a": [{"id": 2, "name": "Mug", "left": 4}]}, "Mug: left 5 → 4"),
        ("€20", "€15", "€20 → €15 (−25%)"),
    ],
)  # fmt: skip
async def test_a_message_is_whole(old, new, message):
    assert await told([], old, new) == [message]


async def test_a_drop_in_steps_is_told_from_its_high():
    prices = map(product, (100, 92, 84))
    assert await told([{"when": DROP}], *prices) == ["Kettle: €100.00 → €84.00 (−16%)"]


CLAUSE = (
    "The fee is {} euros. " + "The rest of this clause stays as it was. " * 9 + "You {} sue us."
)


async def test_each_edit_of_a_paragraph_is_shown_and_marked():
    [event] = (await events_for([], CLAUSE.format(5, "may"), CLAUSE.format(9, "may never")))[-1]
    plain = text(event, public_url="https://ujin.test/").split("\n")
    assert (
        plain[0]
        == "The fee is [5 → 9] euros. The rest of this … stays as it was. You may [+never] sue us."
    )
    assert plain[1:] == ["https://ujin.test/ui/jobs/it?at=86400.000", URL]
    assert "[<s>5</s> → <b>9</b>]" in text(event, markup.HTML)
    assert r"\[~~5~~ → **9**\]" in text(event, markup.MARKDOWN)


async def test_marks_give_fetched_text_no_way_into_the_markup():
    [event] = (await events_for([], "Ask @ann *now*", "Ask @everyone <b>"))[-1]
    assert text(event, markup.HTML).startswith(
        "Ask @\u200bann *now* → Ask @\u200beveryone &lt;b&gt;"
    )


def test_a_long_series_is_thinned_to_each_days_extremes():
    database, key = Database(), SeriesKey("Kettle", "price", "EUR")
    values = [float(n * 37 % 101) for n in range(3001)]
    with database.writing() as db:
        db.execute(
            "INSERT INTO targets (id, origin, signature, key, traits) VALUES ('t', '', '', 't', '')"
        )
        for n, value in enumerate(values):
            add_points(db, "t", NewPoints([Point(key, None, value)], n * DAY / 200, 0), 1)
    points = SeriesStore(database).of_records("t", ["Kettle"])[key]
    assert (len(points) < 1200, [value for _, value in points[-1000:]]) == (True, values[-1000:])
    assert sorted(value for ts, value in points if ts < DAY) == [min(values), max(values)]

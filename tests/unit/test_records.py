"""The kinds whose values are records: list, product and sitemap; and tables."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin import ListPollable
from ujin.diff import canonical, diff_records
from ujin.errors import ConfigError
from ujin.extract.dates import find_date
from ujin.extract.document import Document
from ujin.extract.offer import read_offer
from ujin.extract.prices import parse_amount, price_in
from ujin.extract.tree import parse_html
from ujin.utils.values import without


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"pagination": {"next_selector": "a", "max_page": 2}}, "did you mean 'max_pages'"),
        ({"fields": {"a": {"selector": "b", "type": "money"}}}, "'price'"),
        ({"fields": {"a": "b["}}, "not a valid selector"),
        ({"fields": {"a": {"type": "text"}}}, "should have a selector"),
    ],
)
def test_a_bad_rule_is_named(config, error):
    with pytest.raises(ConfigError, match=error):
        ListPollable("http://127.0.0.1/", **config)


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("Posted on 5th of March, 2024 by Ann", "2024-03-05T00:00:00Z"),
        ("Sept. 3, 2024 at 12:05 am", "2024-09-03T00:05:00Z"),
        ("Tue, 5 Mar 2024 4:30 PM", "2024-03-05T16:30:00Z"),
        ("Tue, 05 Mar 2024 10:00:00 +0100", "2024-03-05T09:00:00Z"),
        ("am 05.03.2024 14:00", "2024-03-05T14:00:00Z"),
        ("2025-03-03 10:00 EST", "2025-03-03T15:00:00Z"),
        ("March 5, 2024 3:00 PM", "2024-03-05T15:00:00Z"),
        ("March 5,2024 3 p.m. | 12 comments", "2024-03-05T15:00:00Z"),
        ("Tue, 05 Mar 2024 10:00:00 CET", "2024-03-05T09:00:00Z"),
        ("5 March 2024 10:00 IST", "2024-03-05T04:30:00Z"),
        ("Tue Mar 05 10:00:00 +0100 2024", "2024-03-05T09:00:00Z"),
        ("Tuesday, 05-Mar-24 10:00:00 GMT", "2024-03-05T10:00:00Z"),
        ("2024-03", "2024-03-01T00:00:00Z"),
        ("03/04/2025", None),
        ("2025-13-01", None),
        ("05.13.2024", None),
        ("March 5", None),
        ("10:30", None),
        ("2 hours ago", None),
        ("31 February 2024", None),
        ("yesterday", None),
    ],
)
def test_dates(text, date):
    assert find_date(text) == date


@given(
    st.text("0123456789.,-%: €MarchAPM/", max_size=30), st.sampled_from([None, "%d %Q", "%d %d"])
)
def test_no_text_fails_as_a_date_or_a_number(text, spelling):
    assert (find_date(text, spelling) or "Z").endswith("Z")
    assert parse_amount(text) is None or any(map(str.isdigit, text))


def jsonld(*things):
    return "".join(f"<script type=application/ld+json>{json.dumps(t)}</script>" for t in things)


def kettle(*offers):
    offers = [
        {"price": price, "priceCurrency": "eur", "availability": f"https://schema.org/{stock}"}
        for price, stock in offers
    ]
    other = {"@type": "Product", "name": "Mug", "offers": {"price": 1}}
    return "<h1>Kettle</h1>" + jsonld(
        other, {"@type": "Product", "name": "Kettle", "offers": offers}
    )


def test_records_of_several_shapes_are_paired_but_not_by_what_they_share():
    quotes = [{"text": f"Quote {n}", "author_name": "Ann", "likes": n} for n in range(4)]
    old = [*quotes, {"name": "Ann", "born": 1900}]
    new = [
        {"name": "Ann", "born": 1901},
        quotes[0] | {"likes": 9},
        *quotes[1:3],
        quotes[3] | {"text": "Other"},
    ]
    diff = diff_records(old, new)
    assert [(c["key"], c["field"]) for c in diff["changed"]] == [
        ("Ann", "born"),
        ("Quote 0", "likes"),
    ]
    assert (diff["removed"], diff["added"]) == ([quotes[3]], [new[-1]])


RECORDS = st.lists(
    st.fixed_dictionaries(
        {"name": st.sampled_from(["ab", "cd", "ef", None]), "n": st.integers(0, 2)}
    ),
    max_size=6,
)


@given(RECORDS, RECORDS)
def test_a_record_diff_turns_the_old_into_the_new(old, new):
    diff, rebuilt = (
        diff_records(old, random.Random(1).sample(new, len(new))),
        [dict(r) for r in old],
    )
    for record in diff["removed"]:
        rebuilt.remove(record)
    for change in diff["changed"]:
        fits = (r for r in rebuilt if change["key"] in r.values())
        next(r for r in fits if r[change["field"]] == change["old"])[change["field"]] = change[
            "new"
        ]
    assert canonical(rebuilt + diff["added"]) == canonical(new)


@pytest.mark.parametrize(
    "markup",
    [
        "<del>£19.99</del><i class=screen-reader-text>Original price was: £19.99.</i><ins>£14.99</ins>",
        "<i style='text-decoration: line-through'>$30</i> $14.99",
        "<i class=old-price>$30</i><i class='price--no-compare bold'>$14.99</i>",
        "Save $5 $14.99",
    ],
)
def test_the_price_of_a_sale_is_the_new_one(markup):
    assert str(price_in(parse_html(f"<p>{markup}").find(".//p")).amount) == "14.99"


def test_a_product_is_not_the_one_that_it_recommends_and_a_zero_is_no_price():
    other = jsonld({"@type": "Product", "name": "Descaler", "offers": {"price": 3.5}})
    own = "<meta property=og:title content=Kettle><meta property=og:price:amount content=20><h1>Kettle</h1>"
    assert read_offer(Document(own + other)).values["price"] == 20
    assert read_offer(Document(kettle(("0.00", "OutOfStock")))).values["price"] is None


@pytest.mark.parametrize(
    "rows",
    [
        [("Kettle", "red"), ("Mug", "red"), ("Mug", "blue")],
        [("Kettle", "red"), ("Kettle", "blue"), ("Mug", "red"), ("Pan", "red")],
        [("Kettle", "red"), ("Kettle", "blue"), ("Kettle", "green")],
    ],
)
@pytest.mark.parametrize("link", ["/{0}/{1}", "/{0}/{1}?position={2}"])
def test_an_edit_is_found_though_names_repeat_and_links_vary(rows, link):
    def records(rows):
        return [
            {"name": n, "colour": c, "link": link.format(n, c, i), "price": 20}
            for i, (n, c) in enumerate(rows)
        ]

    new = records(rows[::-1])
    new[-1]["price"] = 10
    diff = diff_records(records(rows), new)
    assert [(c["old"], c["new"]) for c in diff["changed"] if c["field"] != "link"] == [(20, 10)]


def test_ignored_fields_may_be_nested():
    item = {"a.b": 1, "meta": {"at": 2, "by": 3}, "rows": [{"at": 4, "n": 5}], "at": 6}
    kept = {"meta": {"by": 3}, "rows": [{"n": 5}], "at": 6}
    assert without(item, ["a.b", "meta.at", "rows.at"]) == kept

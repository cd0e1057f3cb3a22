"""What conditions and messages make of a product's variants, and of its offers at several shops."""

import pytest

from tests.unit.test_conditions import text
from tests.unit.test_products import URL, offer, product, shelf
from tests.unit.test_records import jsonld
from ujin import ListPollable, ProductPollable
from ujin.config.environment import Options
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.store.baseline import Page
from ujin.transforms.chain import Past, run_chain

SHOPS = ("a.test", "b.test")
DROP = {"field": "price", "dropped_by": "10%"}
CHEAP_AND_THERE = {"all": [{"field": "price", "below": 25}, {"field": "in_stock", "equals": True}]}


def page(price=20, stock="InStock", name="Steel kettle", url=URL, **sizes):
    variants = [product(offer(*terms), size=size) for size, terms in sizes.items()]
    markup = product(hasVariant=variants) | {"@type": "ProductGroup"} if sizes else None
    html = shelf(jsonld(markup or product(offer(price, stock)))).replace("Steel kettle", name)
    return Page(html.encode(), url=url, content_type="text/html", status=200)


def at_shops(*pages):
    return [
        Page(one.body, url=f"http://{shop}/k", content_type="text/html", status=200, request=shop)
        for shop, one in zip(SHOPS, pages, strict=True)
    ]


async def messages(when, *polls, source=None):
    """The lines of the message for each poll after the first, without the link to the page."""
    has_shops = isinstance(polls[0], list)
    urls = [f"http://{shop}/k" for shop in SHOPS]
    source = source or (ProductPollable(urls=urls) if has_shops else ProductPollable(URL))
    steps = parse_outputs([{"when": when}] if when else (), (), Defaults()).transforms
    baseline, past, told = None, Past(series={}), []
    for n, pages in enumerate(polls):
        verdict = source.decide(baseline, pages if has_shops else [pages], str(n), Options())
        baseline, result, events = verdict.baseline or baseline, verdict.result, []
        if result.changed:
            event = {"id": "e", "job_id": "it", "ts": n, "url": source.url, "first": not n}
            event |= {"payload": result.payload, "diff": result.diff}
            events, _, past.states = await run_chain(steps, event, past, Options())
        told.append([line for e in events for line in text(e).splitlines() if line != URL])
    return told[1:]


async def test_a_size_that_comes_back_is_named_with_its_product_and_its_price():
    polls = (page(S=(20, "InStock"), M=(22, stock)) for stock in ("OutOfStock", "InStock"))
    assert await messages(None, *polls) == [["Steel kettle, M: back in stock, at £22.00"]]


async def test_one_size_has_to_meet_every_condition():
    polls = [
        page(S=(30, "InStock"), M=(30, "OutOfStock")),
        page(S=(30, "InStock"), M=(20, "OutOfStock")),
        page(S=(30, "InStock"), M=(20, "InStock")),
    ]
    nothing, back = await messages(CHEAP_AND_THERE, *polls)
    assert nothing == []
    assert "Steel kettle, M: back in stock, at £20.00" in back


async def test_a_price_that_all_sizes_share_is_told_once():
    polls = (page(S=(price, "InStock"), M=(price, "InStock")) for price in (20, 15))
    assert await messages(DROP, *polls) == [["Steel kettle: £20.00 → £15.00 (\u221225%)"]]


async def test_each_shop_s_drop_is_measured_from_its_own_high_and_names_the_shop():
    polls = (at_shops(page(a), page(b)) for a, b in ((100, 80), (95, 80), (95, 78), (88, 78)))
    told = "Steel kettle at a.test: £100.00 → £88.00 (\u221212%) http://a.test/k"
    assert await messages(DROP, *polls) == [[], [], [told]]


async def test_a_size_at_one_shop():
    polls = (
        at_shops(page(), page(S=(20, "InStock"), M=(22, stock)))
        for stock in ("OutOfStock", "InStock")
    )
    told = "Steel kettle, M at b.test: back in stock, at £22.00 http://b.test/k"
    assert await messages({"field": "in_stock", "equals": True}, *polls) == [[told]]


@pytest.mark.parametrize("sizes", [(), ("S", "M")])
async def test_a_redirect_to_another_product_is_no_drop(sizes):
    def priced(price, **more):
        return page(price, **dict.fromkeys(sizes, (price, "InStock")), **more)

    other = priced(5, name="Kettle lid", url=f"{URL}-lid")
    assert await messages(DROP, priced(20), other) == [[]]
    assert await messages(DROP, priced(20), priced(5, name="Steel kettle (sale)")) != [[]]


async def test_a_page_that_has_only_moved_is_no_change():
    assert await messages(None, page(), page(url=f"{URL}?session=2")) == [[]]


async def test_a_list_s_price_has_its_currency_and_another_currency_is_no_drop():
    def shelf_of(price):
        html = f"<ul><li><b>Kettle</b><i>{price}</i><li><b>Pot</b><i>{price[0]}5</i></ul>"
        return Page(html.encode(), url=URL, content_type="text/html", status=200)

    fields = {"name": "b", "price": {"selector": "i", "type": "price"}}
    source = ListPollable(url=URL, item_selector="li", fields=fields)
    polls = map(shelf_of, ("€20", "€15", "£12"))
    assert await messages(DROP, *polls, source=source) == [
        ["Kettle: €20.00 → €15.00 (\u221225%)"],
        [],
    ]

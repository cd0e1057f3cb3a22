"""An edit of a selector, a token, a rule or a limit raises no alert, and leaks no secret."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.config.kind import KindSpec
from ujin.diff.window import within_limit
from ujin.extract.decode import decode
from ujin.poll.redaction import Redactor
from ujin.store.baseline import Page
from ujin.transforms.chain import Past, Step, run_chain
from ujin.transforms.dedupe import Dedupe


def test_a_body_keeps_a_variable_that_is_an_ordinary_word():
    url = (
        "https://a.test/Edinburgh/12345678?key=open-sesame&id=0f8fad5b-d9cb-469f-a165-70867728950e"
    )
    values = {"CITY": "Edinburgh", "PIN_KEY": "12345678", "K": "open-sesame", "ID": url[-36:]}
    redactor = Redactor(url, [(value, f"${{{name}}}") for name, value in values.items()])
    page = redactor.page(Page(json.dumps(["Edinburgh", 12345678, url]).encode(), url))
    assert page.url == "https://a.test/${CITY}/${PIN_KEY}?key=${K}&id=${ID}"
    assert json.loads(page.body) == [
        "Edinburgh",
        12345678,
        page.url.replace("${CITY}", "Edinburgh"),
    ]


def test_a_whole_url_in_a_variable_leaves_no_folder_in_relative_links():
    url = "https://a.test/private/abc/feed.xml"
    assert Redactor(url, [(url, "${FEED}")]).address(url) == "https://a.test/${FEED}/${FEED}"


@given(st.permutations(range(8)), st.integers(1, 9))
def test_no_order_of_the_same_records_differs_within_any_limit(order, limit):
    old, new = ([{"id": n} for n in numbers] for numbers in (range(8), order))
    seen = within_limit(old, new, limit, "id")
    assert sorted(r["id"] for r in seen.old) == sorted(r["id"] for r in seen.new)
    assert len(seen.old) == len({*range(limit)} & {*order[:limit]})


@pytest.mark.parametrize(
    "body",
    [
        rb"?t=aB3d+Ef\/9hIjKlMn0pQ==;",
        rb"?t=aB3d\u002BEf\u002f9hIjKlMn0pQ\u003d\u003d;",
        b"?t=aB3d%2bEf%2F9hIjKlMn0pQ%253D%253D;",
        b"?t=aB3d&#43;Ef&#x2F;9hIjKlMn0pQ==;",
        "?t=aB3d+Ef/9hIjKlMn0pQ==;".encode("utf-16"),
    ],
)
def test_a_token_is_found_however_a_page_spells_it(body):
    token = "aB3d+Ef/9hIjKlMn0pQ=="
    redactor = Redactor(f"http://a.test/?t={token}", [(token, "${TOKEN}")])
    assert decode(redactor.page(Page(body, content_type="text/html")).body) == "?t=${TOKEN};"


async def test_dedupe_knows_a_link_that_was_remembered_with_its_token():
    steps = [Step(KindSpec("dedupe", "{}"), Dedupe.from_config({"key": "link"}))]

    async def passed(links, remembered, *variables):
        event = {"id": "1", "job_id": "a", "payload": [{"link": link} for link in links]}
        events, met, _ = await run_chain(steps, event, Past(remembered), Options(), variables)
        return events[0]["payload"], {name: set(names) for (name, _), names in met.items()}

    _, remembered = await passed(["/s3cret/1"], {})
    fresh, _ = await passed(["/${T}/1", "/${T}/2"], remembered, ("s3cret", "${T}"))
    assert fresh == [{"link": "/${T}/2"}]

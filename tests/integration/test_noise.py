"""What does not deserve an alert: `compare: main`, and the rules that a preview proposes."""

import asyncio
import io
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from pypdf import PdfWriter

from tests.integration.test_history import cli
from tests.support import Reply, outcomes, watch
from tests.unit.test_noise import TEXT
from ujin import SitePollable


async def test_main_sees_a_new_link_and_takes_no_forwarding_page_for_the_content(site):
    stub = "<meta http-equiv=refresh content='0; url=/new'>You are being redirected"
    pages = f"{TEXT}<p>Write to us", stub, f"{TEXT}<p>Write to <a href=/us>us</a>"
    _, moved, linked = await watch(site, SitePollable(site(), compare="main"), *pages)
    assert (moved.outcome, site("/new") in moved.error) == ("broken", True)
    assert linked.diff["summary"] == "now a link: us"


async def test_a_pdf_with_no_text_is_compared_by_its_bytes(site):
    def scan(width):
        writer, file = PdfWriter(), io.BytesIO()
        writer.add_blank_page(width, 100)
        writer.write(file)
        return Reply(file.getvalue(), type="application/pdf")

    assert outcomes(await watch(site, SitePollable(site()), scan(1), scan(2))) == ["changed"] * 2


LAYOUTS = [
    "<p>Server time: {clock}</p><p>{body}</p><p>You are visitor number {count}.</p>"
    "<div class='ad slot-{n}'><small>Advertisement</small>{advert}</div>",
    "<span id=clock>{clock}</span><p>{body}</p><div>{count}</div><div id=box>{advert}</div>",
    "<p>{clock} | {count} visitors | {body}</p><section><div>{advert}</div></section>",
]
ADVERTS = [
    "<a href=/1>Cheap flights</a>",
    "<b>New</b> <i>shoes</i>",
    "<p>Learn to knit</p><p>Now</p>",
]
BODY = "The office opens at 09:00 and a permit costs 1,200 crowns"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "spelling", ["%H:%M:%S", "%A, %B %d, %Y at %I:%M:%S %p", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_the_proposed_rules_silence_a_clock_a_counter_and_an_advert_and_no_edit(
    site, layout, spelling
):
    def page(n, body=BODY):
        clock = (datetime(2025, 1, 31, 11, 0, tzinfo=UTC) + timedelta(seconds=n**3)).strftime(
            spelling
        )
        parts = {"clock": clock, "count": f"{997 + n:,}", "advert": ADVERTS[n % 3], "n": n}
        return f"<body>{TEXT}<p>17</p>" + layout.format(body=body, **parts)

    pages = [page(1), page(0)]
    site["/"] = lambda hit: pages.pop()
    shown = cli("preview", site(), "--wait", 0)
    [target] = yaml.safe_load(shown[shown.index("targets:") :])["targets"]
    edits = [
        page(9, BODY.replace(*edit))
        for edit in (("09:00", "10:00"), ("1,200", "900"), ("opens", "shuts"))
    ]
    edits.append(page(9).replace("<p>17", "<section>Shut next week</section><div>Shut</div><p>17"))
    edits.append(page(9).replace("<p>17<", "<p>18<"))
    versions = (
        page(0),
        page(2),
        page(61),
        page(400),
        *(v for edit in edits for v in (edit, page(5))),
    )
    results = asyncio.run(watch(site, SitePollable(**target["site"]), *versions))
    assert outcomes(results)[1:] == ["unchanged"] * 3 + ["changed"] * 10, shown
    assert "Shut next week\nShut" in results[-4].payload["text"]


@pytest.mark.parametrize(
    ("pages", "rule"),
    [
        ([{"at": 1, "price": 5}, {"at": 2, "price": 5}], "ignore"),
        (["<p>Hits: 1<p>Top Hits: 9", "<p>Hits: 2<p>Top Hits: 9"], "ignore"),
        (["<p>The 981st visitor", "<p>The 982nd visitor"], "ignore"),
        ([f"{TEXT}<p class=banner>Save {n}% on boots" for n in (10, 11)], "exclude"),
        ([f"{TEXT}<p>{'a-' * 20_000} {n}" for n in (1, 2)], "remaining"),
        (["<li>Ann<li>Bo", "<li>Bo<li>Ann"], "ignore_order"),
        (["<p>Request 5f3a9c1be2", "<p>Request 77aa0d31cf"], "ignore"),
        ([f"<main>{TEXT}</main>", "<main><h1>Another page</h1></main>"], "remaining"),
        ([f"{TEXT}<p>{BODY}, says {who}" for who in ("Ann", "Bo")], "remaining"),
        ([TEXT, TEXT], "stable"),
    ],
)
def test_other_churn(site, pages, rule):
    site["/"] = lambda hit: pages.pop()
    found = cli("preview", site(), "--wait", 0, "--json")
    assert [
        key for key in ("ignore", "exclude", "ignore_order", "remaining", "stable") if found[key]
    ] == [rule]

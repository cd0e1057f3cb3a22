"""A reply is judged before it is compared: a cut, a wall or an outage is no change."""

import json
from random import Random

import pytest

from tests.support import Clock, Reply, feed, make_engine, outcomes, sweep, watch, write_targets
from tests.unit.test_replies import CLAUSES, COMPRESSORS, SIGN_IN
from ujin import ApiPollable, HttpPollable, RssPollable, SitePollable
from ujin.extract.endings import stops_midway
from ujin.poll.list import ListPollable

MENU = "<nav>" + "".join(f"<a href=/{n}>Department number {n}</a>" for n in range(200)) + "</nav>"
ROWS = [{"id": n, "price": 5} for n in range(50)]


def page(content, around=""):
    return f"<!doctype html><html><body>{around}<main>{content}</main></body></html>"


def unsized(text, **reply):
    """A reply that ends when its connection closes."""
    return Reply(iter([text.encode()]), **reply)


def chunked(text):
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(text), text.encode())
    return Reply(body, headers={"Content-Length": None, "Transfer-Encoding": "chunked"})


def redirect(path):
    return Reply(status=302, headers={"Location": path})


@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_a_cut_compressed_page_is_an_error(site, encoding):
    whole = COMPRESSORS[encoding](page(CLAUSES).encode())
    replies = [
        Reply(b, headers={"Content-Encoding": encoding}) for b in (whole, whole[:-30], whole)
    ]
    results = await watch(site, SitePollable(site()), *replies)
    assert outcomes(results) == ["changed", "error", "unchanged"]
    assert f"the {encoding} stream ends early" in results[1].error


async def test_a_part_is_an_error_unless_it_was_asked_for(site):
    part = Reply("Price 1", 206, {"Content-Range": "bytes 0-6/12"})
    assert outcomes(await watch(site, SitePollable(site()), part)) == ["error"]
    asking = SitePollable(site(), headers={"Range": "bytes=0-6"})
    assert outcomes(await watch(site, asking, part)) == ["changed"]


@pytest.mark.parametrize(
    ("whole", "content_type"),
    [
        (page("<b>Kettle</b> <i>199.99</i>"), "text/html"),
        ("<html><body><p>Kettle 199.99</body></html>", "text/html"),
        ('{"name": "Kettle", "price": 199.99}', "application/json"),
        ('{"name": "Kettle", "price": 199.99}', "text/html"),
        ("<?xml version='1.0'?><shop><price>199.99</price></shop>", "application/xml"),
        ("name,price\nKettle,199.99\n", "text/csv"),
    ],
)
async def test_a_body_with_no_length_that_stops_midway_is_an_error(site, whole, content_type):
    texts = whole, whole[: whole.index("99.99")], whole, whole.replace("199", "149")
    results = await watch(
        site, HttpPollable(site()), *(unsized(t, type=content_type) for t in texts)
    )
    assert outcomes(results) == ["changed", "error", "unchanged", "changed"]


async def test_a_cut_is_found_on_the_first_poll_and_behind_a_proxy_that_ends_its_chunks(site):
    whole = page("<i>199.99</i>")
    cut = whole[: whole.index("99.99")]
    results = await watch(site, SitePollable(site()), unsized(cut), chunked(whole), chunked(cut))
    assert outcomes(results) == ["error", "changed", "error"]


async def test_a_page_that_never_has_end_tags_is_whole(site):
    pages = (unsized(f"<html><body><b>Boiler: {degrees}") for degrees in (60, 61))
    assert outcomes(await watch(site, SitePollable(site()), *pages)) == ["changed", "changed"]
    assert not stops_midway(b"<!doctype html><title>Valid</title><div><p>with no end tags</div>")


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("site", "<p>Order 7: packed"),
        ("api", {"order": 7}),
        ("rss", feed("a")),
        ("list", "<article><a href=/7>Order 7</a></article>"),
        ("scrape", "<h2><a href=/7>Order number 7 has been packed today</a></h2>"),
        ("crawl", "<title>Orders</title><p>Order 7: packed"),
    ],
)
def test_a_redirect_to_a_sign_in_page_is_blocked(site, kind, reply):
    site["/login?next=secret-state"], site["/"] = SIGN_IN, reply
    write_targets({kind: {"url": site(), "key": "it"}})
    sweep()
    site["/"] = redirect("/login?next=secret-state")
    row = sweep(code=3)["it"]
    assert (row["outcome"], row["error"]) == (
        "blocked",
        f"it redirects to a sign-in page, {site('/login')}",
    )


def test_a_crawled_page_that_goes_behind_a_sign_in_is_not_removed(site):
    site["/"], site["/login"] = "<p>Home <a href=/a>A</a> <a href=/b>B</a>", SIGN_IN
    site["/a"], site["/b"] = "<p>Order 7", "<p>Order 8"
    write_targets({"crawl": {"url": site(), "key": "it"}})
    sweep()
    site["/a"] = site["/b"] = redirect("/login")
    assert sweep()["it"]["outcome"] == "unchanged"
    site["/a"], site["/b"] = "<p>Order 7", "<p>Order 9"
    assert sweep()["it"]["diff"]["summary"].startswith("1 edited")


@pytest.mark.parametrize(
    ("kind", "keys", "good", "bad", "said"),
    [
        (SitePollable, {}, page(CLAUSES), page("Back soon"), "Back soon"),
        (SitePollable, {}, page(CLAUSES, MENU), page("Back soon", MENU), "Back soon"),
        (SitePollable, {}, page(CLAUSES), Reply(page(CLAUSES[:900]), 202), "HTTP 202"),
        (SitePollable, {}, page(CLAUSES), Reply(status=204), "HTTP 204"),
        (SitePollable, {}, page(CLAUSES), "", "an empty body"),
        (SitePollable, {}, page(CLAUSES), Random(1).randbytes(5000), "binary data"),
        (SitePollable, {}, page(CLAUSES), Reply(Random(1).randbytes(5000), type=""), "binary data"),
        (HttpPollable, {}, page(CLAUSES), "", "an empty body"),
        (
            SitePollable,
            {"selectors": ["#gone"], "allow_empty": True},
            page(f"{CLAUSES}<p id=gone>Sold out"),
            page("Back soon"),
            "Back soon",
        ),
        (ApiPollable, {}, ROWS, [], "[]"),
        (ApiPollable, {}, ROWS, Reply(status=204), "HTTP 204"),
        (ApiPollable, {}, ROWS, {"error": "Try again. " * 99}, "an error object"),
        (ApiPollable, {"json_path": "a"}, {"a": ROWS, "b": ROWS}, {"a": [], "b": ROWS}, "watched"),
        (
            ListPollable,
            {"item_selector": "p", "fields": {"text": {"xpath": "."}}},
            page(CLAUSES),
            page("<p>Nothing found"),
            "Nothing found",
        ),
    ],
)
async def test_a_collapse_is_broken_until_it_has_lasted(site, kind, keys, good, bad, said):
    clock, results = Clock(), []
    async with make_engine(clock=clock) as engine:
        target = engine.add(kind(site(), **keys))
        for site["/"], wait in ((good, 0), (bad, 1000), (good, 0), (bad, 899), (bad, 1), (bad, 0)):
            results.append(await engine.poll_once(target))
            clock.now += wait
    assert outcomes(results) == ["changed", "broken", "unchanged", "broken", "broken", "changed"]
    assert said in results[1].error


async def test_a_doubtful_reply_is_looked_at_again_when_its_grace_ends(site):
    clock = Clock()
    async with make_engine(clock=clock) as engine:
        target, site["/"] = engine.add(ApiPollable(site()), min_interval=3600, grace=60), ROWS
        await engine.poll_once(target)
        site["/"] = []
        results = [await engine.poll_once(target) for _ in range(7)]
    assert outcomes(results) == ["broken"] * 7  # and its circuit has not opened
    assert target.next_due == clock.now + 60


def test_the_time_of_a_doubt_outlives_the_process_and_no_grace_means_at_once(site):
    site["/"] = ROWS
    graces = {"patient": "1h", "brief": "1ms", "none": 0}
    write_targets(*({"api": {"url": site(), "key": k, "grace": g}} for k, g in graces.items()))
    sweep()
    site["/"] = []
    assert [row["outcome"] for row in sweep(code=3).values()] == ["broken", "broken", "changed"]
    assert [row["outcome"] for row in sweep(code=3).values()] == ["broken", "changed", "unchanged"]


async def test_what_is_short_or_only_edited_changes_at_once(site):
    pages = "<p>The pool is open", "<p>Shut", page(CLAUSES), page(CLAUSES[:800])
    assert outcomes(await watch(site, SitePollable(site()), *pages)) == ["changed"] * 4
    lists = ROWS[:3], [], {"error": "The database is down"}
    assert outcomes(await watch(site, ApiPollable(site()), *lists)) == ["changed"] * 3


async def test_a_new_entry_is_told_even_if_the_feed_has_collapsed(site):
    full = feed(*(f"story-{n}" for n in range(40)))
    results = await watch(site, RssPollable(site()), full, feed(), feed("today"))
    assert outcomes(results) == ["changed", "broken", "changed"]


async def test_a_redirect_is_doubtful_only_if_it_leads_to_something_unrelated(site):
    site["/home"] = page("<p>Welcome to our town and all of its many sights. " * 40)
    site["/rules"] = page(CLAUSES.replace("Clause 3:", "Clause 3a:"))
    replies = page(CLAUSES), redirect("/home"), redirect("/rules")
    results = await watch(site, SitePollable(site()), *replies)
    assert outcomes(results) == ["changed", "broken", "changed"]
    assert site("/home") in results[1].error


async def test_a_redirect_to_the_latest_release_moves_on_at_once(site):
    site["/v1.9"], site["/v1.10"] = "<p>Fixes a crash", "<p>Brings dark mode"
    results = await watch(site, SitePollable(site()), redirect("/v1.9"), redirect("/v1.10"))
    assert outcomes(results) == ["changed", "changed"]


@pytest.mark.parametrize("content_type", ["text/tab-separated-values", "text/plain"])
@pytest.mark.parametrize("keys", [{}, {"ignore": [r"\d\d:\d\d"]}])
async def test_a_value_that_moves_to_the_next_column_is_a_change(site, content_type, keys):
    rows = "nails\t5\t", "nails \t5\r", "nails\t\t5"
    sheets = (Reply(f"name\tin\tout\n{row}\n", type=content_type) for row in rows)
    results = await watch(site, SitePollable(site(), **keys), *sheets)
    assert outcomes(results) == ["changed", "unchanged", "changed"]


async def test_a_value_that_moves_in_an_html_table_is_a_change(site):
    rows = "<td>nails<td>5<td>", "<td>nails<td><td>5"
    tables = (f"<table><tr><th>name<th>in<th>out<tr>{row}</table>" for row in rows)
    results = await watch(site, SitePollable(site()), *tables)
    assert "moved to another column: nails" in json.dumps(results[1].diff)


async def test_errors_beside_whole_data_are_no_outage(site):
    def jobs(*failed):
        states = [{"id": n, "state": "failed" if n in failed else "ok"} for n in range(20)]
        return {"jobs": states, "errors": [f"job {n} failed" for n in failed]}

    results = await watch(site, ApiPollable(site(), json_path="jobs"), jobs(), jobs(3))
    assert outcomes(results) == ["changed", "changed"]


def test_a_later_file_of_a_sitemap_that_collapses_is_doubted(site):
    def urls(name, count):
        listed = "".join(f"<url><loc>{site(f'/{name}/{n}')}</loc></url>" for n in range(count))
        return Reply(f"<urlset>{listed}</urlset>", type="application/xml")

    files = "".join(f"<sitemap><loc>{site(path)}</loc></sitemap>" for path in ("/a", "/b"))
    site["/"], site["/a"] = f"<sitemapindex>{files}</sitemapindex>", urls("a", 30)
    write_targets({"sitemap": {"url": site(), "key": "it"}})
    seen = []
    for count, code in ((30, 0), (0, 3), (30, 0), (29, 0)):
        site["/b"] = urls("b", count)
        seen.append(sweep(code=code)["it"]["outcome"])
    assert seen == ["changed", "broken", "unchanged", "changed"]


@pytest.mark.parametrize(
    ("path", "outage", "said"),
    [
        ("/", page("Back soon"), "shrank"),
        ("/a", page("Back soon"), "/a shrank"),
        ("/", redirect("/elsewhere"), "only 0 of its 2"),
    ],
)
def test_an_outage_in_a_crawl_is_doubted(site, path, outage, said):
    site["/"], site["/a"] = page(f"{CLAUSES}<a href=/a>More</a>"), page(f"A. {CLAUSES}")
    site["/elsewhere"] = page("Welcome to the harbour. " * 50)
    write_targets({"crawl": {"url": site(), "key": "it", "render": "http"}})
    sweep()
    good, site[path] = site.pages[path], outage
    row = sweep(code=3)["it"]
    assert (row["outcome"], said in row["error"]) == ("broken", True)
    site[path] = good
    assert sweep()["it"]["outcome"] == "unchanged"

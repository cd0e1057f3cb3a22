"""Snapshots, and the commands and routes that read them."""

import asyncio
import base64
import json
import time
from pathlib import Path

import feedparser
import pytest
from typer.testing import CliRunner

from tests.support import Reply, feed, job, make_engine, part, ujin, write, write_targets
from ujin import CallablePollable, RssPollable, SitePollable
from ujin.cli import app
from ujin.config.environment import Options
from ujin.engine.history.why import why
from ujin.engine.poller import Poller
from ujin.errors import NotFound
from ujin.jobs.targets import load_targets
from ujin.session.resources import Resources
from ujin.store import Database, Snapshots

PAGE = "<p>Price {}</p><p class=count>{} visitors</p>"


def cli(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in args else result.stdout


def sweeps(site, config, *pages, **top):
    async def main():
        poller = Poller(Resources.learning("targets.db", Options()))
        async with poller.open():
            await poller.load(load_targets(Path("targets.yaml"), Options()))
            for page in pages:
                site["/"] = page
                await poller.sweep(list(poller.target_set.targets.values()))

    write_targets({"site": {"url": site()} | config}, **top)
    asyncio.run(main())


def test_history_is_trimmed_and_any_two_versions_compare(site):
    config = {"key": "shop", "keep": 3, "ignore": r"\d+ visitors", "headers": {"X-Key": "hunter22"}}
    sweeps(site, config, *(PAGE.format(price, n) for n, price in enumerate([1, 2, 2, 3, 4])))
    changes = cli("history", "sho", "--json")
    assert [(c["version"], c["diff"]["summary"]) for c in changes] == [
        (n, f"Price {n - 1} → Price {n}") for n in (4, 3, 2)
    ]
    assert "    + Price 4" in cli("history", "shop")
    assert "3 → 4" in cli("diff", "shop")
    assert cli("diff", "shop", 2, "--json")["summary"] == "Price 2 → Price 4"
    assert cli("diff", "shop", 3, 2, "--json")["added"] == ["Price 2"]
    snapshots = Snapshots(Database("targets.db"))
    assert "hunter22" not in str(snapshots.get(snapshots.find("shop").id, 4))
    with pytest.raises(NotFound, match="those kept are 2 to 4"):
        cli("diff", "shop", 1)
    with pytest.raises(NotFound, match="did you mean 'shop'"):
        cli("history", "shpo")

    site["/new"] = "<p>Moved"
    sweeps(site, config | {"url": site("/new")}, "")
    assert [c["version"] for c in cli("history", "shop", "--json")] == [5, 4, 3]
    sweeps(site, {"key": "shop"}, "<p>None kept", keep=0)
    assert cli("history", "shop", "--json") == []


def test_what_python_polls_has_a_history_too(site):
    async def main():
        values = iter([{"n": 1}, {"n": 2}, {"n": 3}])
        async with make_engine(db="targets.db") as engine:
            engine.add(CallablePollable(lambda: next(values), key="n"))
            engine.add(SitePollable(site(), key="page"))
            for n in range(3):
                site["/"] = PAGE.format(1, n)
                await engine.sweep()

    asyncio.run(main())
    assert cli("diff", "n", 1, 3, "--json")["summary"] == "n 1 → 3"
    fates = [row["fate"] for row in cli("replay", "page", "--exclude", ".count", "--json")]
    assert fates == ["first", "silenced", "silenced"]


def test_replay_tries_the_edited_rule_and_stores_nothing(site):
    sweeps(
        site,
        {"compare": "text"},
        *(PAGE.format(*pair) for pair in [(20, 1), (20, 2), (19, 3), (10, 4)]),
    )
    before, hits = cli("history", site(), "--json"), len(site.hits)
    assert "3 of 3 alert(s) kept" in cli("replay", site())
    when = [{"when": {"dropped_by": "10%"}}]
    write_targets({"site": {"url": site(), "exclude": ".count", "transforms": when}})
    assert [(r["fate"], r["reason"]) for r in cli("replay", site(), "--json")] == [
        ("first", None),
        ("silenced", "by the compare keys"),
        ("silenced", "by the transforms"),
        ("kept", None),
    ]
    assert "matches nothing" in cli("replay", site(), "--selector", "#gone")
    assert (cli("history", site(), "--json"), len(site.hits)) == (before, hits)


@pytest.mark.parametrize(
    ("config", "pages", "outcome", "reason"),
    [
        ({}, ["a"], "changed", "waits about its base of 60s"),
        ({}, ["a", "b", "c"], "changed", "about 2 change(s)"),
        ({"grow": 9, "max": 100}, ["a", "a"], "unchanged", "by 9, to 100s. That is its max"),
        (
            {},
            ["a", Reply(status=404), Reply(status=404)],
            "error",
            "2 failure(s) in a row, it waits 10s",
        ),
        ({"cron": "0 9 * * *"}, ["a"], "changed", "cron line '0 9 * * *', in UTC"),
        ({"mode": "once"}, ["a"], "changed", "run once, and has"),
    ],
)
def test_why(site, config, pages, outcome, reason):
    sweeps(site, config | {"key": "k"}, *pages)
    found = cli("why", "k", "--json")
    assert (found["outcome"], reason in found["reason"]) == (outcome, True), found
    assert reason in cli("why", "k")


def test_why_tells_of_robots_a_held_host_and_a_poller_that_has_stopped(site):
    site["/robots.txt"] = Reply("User-agent: *\nDisallow: /", type="text/plain")
    sweeps(site, {"key": "k"}, "a", respect_robots=True)
    found = cli("why", "k", "--json")
    assert (found["outcome"], "robots.txt" in found["error"]) == ("skipped", True)
    sweeps(site, {"key": "k"}, Reply(status=429, headers={"Retry-After": "900"}))
    assert cli("why", "k", "--json")["next_due"] == pytest.approx(time.time() + 900, abs=60)
    database = Database("targets.db")
    later = why(database, Snapshots(database).find("k").id, "k", time.time() + 9000, paused=False)
    assert "nothing is polling it" in later["reason"]


def test_the_routes(site, serve, loopback):
    write("workflows/filed.yaml", {"source": part("site", url=site()), "enabled": False})
    service, key = serve("jobs-serve", UJIN_API_KEY="sesame"), {"headers": {"X-API-Key": "sesame"}}
    spec = job(part("site", url=site()), name="A <shop>", keep=2)
    id = service.post("/jobs", spec, **key)["id"]
    for page in ("<p>a", "<p>b", "<p>&lt;script&gt; \x01 ]]&gt;"):
        site["/"] = page
        service.post(f"/jobs/{id}/run", **key)
        service.post("/jobs/filed/run", **key)
    changes = service.get(f"/jobs/{id}/changes", **key)
    assert [(c["version"], c["diff"]["removed"]) for c in changes] == [(3, ["b"]), (2, ["a"])]
    found = service.get(f"/jobs/{id}/why", **key)
    assert (found["outcome"], found["next_due"], found["reason"]) == (
        "changed",
        None,
        "It is paused.",
    )

    login = {"headers": {"Authorization": f"Basic {base64.b64encode(b'x:sesame').decode()}"}}
    service.get(f"/jobs/{id}/feed.atom", status=401)
    service.get(f"/jobs/{id}/changes", status=401, **login)
    assert "<entry>" in service.get("/changes.atom", **login)
    feed = feedparser.parse(service.get(f"/jobs/{id}/feed.atom", **login).encode())
    assert (feed.bozo, feed.version, feed.feed.title) == (False, "atom10", "A <shop>")
    assert [(e.id.replace("-", "")[9:], e.link) for e in feed.entries] == [
        (c["id"], site()) for c in changes
    ]
    assert "→ &lt;script&gt;" in feed.entries[0].content[0].value

    assert "1 of 1 alert(s) kept" in cli("replay", id)
    write(
        "workflows/filed.yaml",
        {"source": part("site", url=site(), ignore="^[ab]$", allow_empty=True), "enabled": False},
    )
    assert [row["fate"] for row in cli("replay", "filed", "--json")] == [
        "first",
        "silenced",
        "kept",
    ]

    numbers = iter(range(9))
    site["/"] = lambda hit: PAGE.format(1, next(numbers))
    seen = service.post("/preview", {"url": site(), "wait": 0}, **key)
    assert (seen["stable"], len(seen["ignore"]), seen["remaining"]) == (False, 1, None)
    assert "404" in service.post("/preview", {"url": site("/gone")}, status=502, **key)["detail"]
    service.post("/preview", {"url": "file:///etc/passwd"}, status=400, **key)
    service("DELETE", f"/jobs/{id}", **key)
    service.get(f"/jobs/{id}/changes", status=404, **key)
    with pytest.raises(NotFound):
        cli("history", id)
    service.stop()


def test_two_versions_of_a_feed_differ_by_its_new_entries(site):
    async def main():
        async with make_engine(db="targets.db") as engine:
            engine.add(RssPollable(site(), key="feed"))
            for titles in ("a", "ab", "bc"):
                site["/"] = feed(*titles)
                await engine.sweep()

    asyncio.run(main())
    assert cli("diff", "feed", 1, 3, "--json")["summary"] == "2 added: b, c"


def test_a_target_that_is_not_found_names_the_other_databases():
    write_targets({"command": {"argv": ["true"], "key": "one"}})
    ujin("sweep", "targets.yaml", "--db", "ujin-data/watch.db")
    assert "such as ujin-data/watch.db" in ujin("why", "one", code=1).stderr
    ujin("sweep", "targets.yaml")
    assert "such as ujin-data/watch.db" in ujin("why", "two", code=1).stderr

"""Minor changes and dismissed alerts, through the engine, the command line and the API."""

import json

from tests.support import job, make_engine, part, read_lines, sweep, ujin, write_targets
from tests.unit.test_grading import TIPS, policy
from ujin import SitePollable
from ujin.store import Database, Snapshots

SINK = [{"jsonl": {"path": "out"}}]


def page(menu="Home", fee=10, queue=1):
    return policy(f"<nav>{menu}</nav>", f"<p>The fee is {fee} pounds<p>Queue length {queue}")


def test_a_minor_change_is_on_record_and_sends_nothing(site):
    write_targets({"site": {"url": site(), "key": "terms", "sinks": SINK}}, quiet_first=True)
    rows = []
    for site["/"] in page(), page(fee=15), page("Shop", 15):
        rows.append(sweep()["terms"])
    reason = "only a menu changed"
    assert [(row["outcome"], row.get("minor")) for row in rows[1:]] == [
        ("changed", None),
        ("unchanged", reason),
    ]
    assert [event["diff"]["added"] for event in read_lines("out")] == [["The fee is 15 pounds"]]
    assert f"minor, since {reason}: Home → Shop" in ujin("history", "terms").stdout
    why = json.loads(ujin("why", "terms", "--json").stdout)
    assert (why["changes"], why["minor"]["reason"]) == (2, reason)
    assert "fee is 15" in ujin("diff", "terms").stdout
    for flags, fate in ((), "minor"), (("--compare", "text"), "kept"):
        assert json.loads(ujin("replay", "terms", "--json", *flags).stdout)[-1]["fate"] == fate


async def test_minor_changes_neither_hurry_the_cadence_nor_push_alerts_out(site, other):
    async with make_engine(db="state.db") as engine:
        noisy, still = (engine.add(SitePollable(s()), grow=2, jitter="none") for s in (site, other))
        other["/"] = page()
        for number in range(60):
            site["/"] = page(f"Menu {number}")
            await engine.sweep()
    assert (noisy.changes, noisy.interval.current) == (1, still.interval.current)
    changes = Snapshots(Database("state.db")).changes(noisy.id)
    assert ([bool(c["minor"]) for c in changes], changes[-1]["first"]) == (
        [True] * 20 + [False],
        True,
    )


async def test_what_a_page_has_taught_outlives_a_restart_and_needs_most_polls(site):
    async def changes(db, repeats):
        for tip in TIPS[:7]:
            site["/"] = policy(inside=f"<p>{tip}</p>")
            async with make_engine(db=db) as engine:
                target = engine.add(SitePollable(site()))
                for _ in range(repeats):
                    await engine.sweep()
        return target.changes

    assert (await changes("a.db", 1), await changes("b.db", 3)) == (4, 7)


def test_a_when_that_names_words_sees_the_whole_page(site):
    transforms = [{"when": {"added_matches": "Tickets"}}]
    write_targets({"site": {"url": site(), "transforms": transforms, "sinks": SINK}})
    for site["/"] in page(), page("Shop"), page("Tickets"):
        sweep()
    assert [event["matched"]["added"] for event in read_lines("out")] == [["Tickets"]]


async def test_naming_text_or_auto_keeps_a_targets_baseline(site):
    site["/"], firsts = page(), []
    for keys in ({}, {"compare": "text"}, {"compare": "auto"}):
        async with make_engine(db="state.db") as engine:
            firsts.append(
                (await engine.poll_once(engine.add(SitePollable(site(), **keys)))).changed
            )
    assert firsts == [True, False, False]


def test_preview_shows_what_counts_and_what_is_minor(site):
    site["/"] = lambda hit: page(f"Menu {len(site.hits)}")
    shown = ujin("preview", site(), "--wait", 0).stdout
    counts, _, minor = shown.partition("would be minor")
    assert ("The fee is 10" in counts, "Menu" in counts) == (True, False)
    assert ("Menu 2  (a menu)" in minor, "and is minor" in minor, "need no rule" not in minor) == (
        True,
        True,
        False,
    )


def test_dismiss_shows_what_it_would_have_hidden_and_can_be_undone(site):
    write_targets({"site": {"url": site(), "key": "desk"}})
    for site["/"] in page(), page(queue=5), page(fee=15, queue=2), page(fee=15, queue=9):
        sweep()
    trial = json.loads(ujin("dismiss", "desk", "--dry-run", "--json").stdout)
    assert ([alert["version"] for alert in trial["hidden"]], trial["alerts"]) == ([4, 2], 3)
    assert ujin("dismiss", "desk", "--list", "--json").stdout.strip() == "[]"
    assert "hidden 2 of 3" in ujin("dismiss", "desk").stdout
    assert "Queue length" in ujin("dismiss", "desk", "--list").stdout
    site["/"] = page("Shop", 15, 4)
    assert sweep()["desk"]["minor"] == "it is like an alert that was dismissed"
    assert "first poll" in ujin("dismiss", "desk", 1, code=1).stderr
    assert "0 dismissed" in ujin("dismiss", "desk", "--undo").stdout
    site["/"] = page("Shop", 15, 3)
    assert sweep()["desk"]["changed"]


def test_the_routes_dismiss_a_field_of_one_record(site, serve, loopback):
    service = serve("jobs-serve")
    path = f"/jobs/{service.post('/jobs', job(part('api', url=site())))['id']}"

    def poll(a, b):
        site["/"] = [{"id": "a", "hits": a}, {"id": "b", "hits": b}]
        return service.post(f"{path}/run")["changed"]

    assert service.ask("POST", f"{path}/dismissals")[0] == 404
    assert [poll(1, 1), poll(2, 1)] == [True, True]
    assert service.post(f"{path}/dismissals")["rules"] == ["the field 'hits' of a"]
    assert [poll(3, 1), poll(4, 2)] == [False, True]
    assert [c["version"] for c in service.get(f"{path}/changes?minor=true")] == [3]
    assert service.get(f"{path}/feed.atom").count("<entry>") == 3
    assert [one["version"] for one in service.get(f"{path}/dismissals")] == [2]
    assert service("DELETE", f"{path}/dismissals/2") == []
    assert (service.ask("DELETE", f"{path}/dismissals/2")[0], poll(5, 2)) == (404, True)

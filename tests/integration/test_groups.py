"""Many watches: listing them by tag, and hearing of their changes in one digest."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from lxml import etree

from tests.integration.test_alerts import apprise
from tests.support import Reply, job, part, sweep, ujin, until, write_targets
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources
from ujin.store import Database, Outbox

DAY = 86400


def offices(site, count=4):
    tags = ("even", "odd")
    return [
        {"site": {"url": site(f"/{n}"), "key": f"office-{n}", "tags": tags[n % 2]}}
        for n in range(count)
    ]


def show(site, *words):
    for n, word in enumerate(words):
        site[f"/{n}"] = (word and f"<p>Office {n} is {word}</p>") or Reply(status=500)


def rows(*args):
    return json.loads(ujin(*args, "--json").stdout)


def test_listing_targets_and_changes(site):
    *polled, paused = offices(site, 5)
    paused["site"]["enabled"] = False
    write_targets(*polled, paused)
    show(site, "open", "open", "open", "open")
    sweep()
    show(site, "shut", "shut", "open", None)
    sweep(code=3)
    assert not site.got("/4")
    states = [(row["key"][-1], row["state"]) for row in rows("list", "--tag", "even")]
    assert states == [("0", "healthy"), ("2", "healthy"), ("4", "paused")]
    assert "office-3" in (table := ujin("list", "--failing").stdout)
    assert "HTTP 500" in table
    assert "office-1" not in table
    assert [row["key"] for row in rows("changes", "--since", "1h", "--tag", "odd")] == ["office-1"]
    assert "did you mean 'even'" in ujin("changes", "--tag", "evne", code=1).stderr
    assert "such as 90s" in ujin("changes", "--since", "yesterday", code=1).stderr


def test_a_listing_masks_a_token_that_was_written_out(site):
    write_targets({"site": {"url": site("/?token=the-secret"), "key": "it"}})
    for word in ("open", "shut"):
        site["*"] = word
        sweep()
    assert [row["url"] for row in rows("list") + rows("changes")] == [site("/?token=***")] * 2


async def swept(site, sinks, *states, later=0.0):
    """Sweep the offices in each state, and then once more as if it were `later`."""
    file = {"rate": 999, "quiet_first": True, "sinks": sinks, "targets": offices(site)}
    poller = Poller(Resources.learning("state.db", Options()))
    async with poller.open():
        await poller.load(parse_targets(json.dumps(file), "t", Options()))
        for state in states:
            show(site, *state)
            await poller.sweep(poller.enabled())
        Outbox(poller.resources.database).queue_digests(time.time() + later)
        await poller.sweep([])


async def test_a_digest_has_each_net_change_by_tag_and_ends_with_the_health(site, other):
    other["*"] = "ok"
    sinks = [
        {"notify": {"urls": apprise(other, "/digest"), "digest": "1h"}},
        {"notify": {"urls": apprise(other, "/urgent")}},
    ]
    states = [("open",) * 4, ("shut", "shut", "open", "open"), ("gone", "open", "open", None)]
    await swept(site, sinks, *states, later=3000)
    assert (len(other.got("/urgent")), len(other.got("/digest"))) == (4, 0)
    await swept(site, sinks, later=3601)
    [digest] = [hit.json() for hit in other.got("/digest")]
    assert digest["title"] == "2 watches changed, 1 blind"
    assert digest["message"].splitlines() == [
        "even (1)",
        f"• office-0: Office 0 is open → Office 0 is gone {site('/0')}",
        "",
        "odd (1)",
        f"• office-1: changed 2 times, and is as it was {site('/1')}",
        "3 healthy, 1 blind: office-3 (HTTP 500 Internal Server Error)",
    ]
    await swept(site, sinks, later=DAY)
    assert len(other.got("/digest")) == 1


async def test_a_weekly_health_message_comes_though_nothing_has_changed(site, other):
    other["/"] = "ok"
    sinks = [{"notify": {"urls": apprise(other), "digest": "0 8 * * *", "health": "weekly"}}]
    await swept(site, sinks, ("open",) * 4)
    assert not other.hits
    await swept(site, sinks, later=7 * DAY)
    [message] = [hit.json() for hit in other.hits]
    assert (message["title"], message["message"]) == ("No new changes", "4 healthy, 0 blind")


async def test_editing_a_digest_s_sink_loses_no_waiting_change(site, other):
    other["/"] = "ok"
    hourly, daily = ([{"notify": {"urls": apprise(other), "digest": t}}] for t in ("1h", "1d"))
    await swept(site, hourly, ("open",) * 4, ("shut", "open", "open", "open"))
    await swept(site, daily, later=2 * DAY)
    assert ["Office 0 is shut" in hit.json()["message"] for hit in other.hits] == [True]


def test_a_digest_survives_a_kill_and_a_daemon_sends_it_when_it_is_due(site, other, spawn):
    other["/"] = "ok"
    sinks = [{"notify": {"urls": apprise(other), "digest": "1h"}}]
    write_targets(*offices(site), sinks=sinks, quiet_first=True, defaults={"base": 0.1, "max": 0.1})
    show(site, *["open"] * 4)
    sweep()
    show(site, *["shut"] * 4)
    with spawn("ujin", "serve", "targets.yaml"), closing(Database("targets.db")) as database:

        def waiting():
            with database.reading() as db:
                return db.execute("SELECT count(*) FROM digest_changes").fetchone()[0]

        until(lambda: waiting() == 4)
    with closing(Database("targets.db")) as database, database.writing() as db:
        db.execute("UPDATE digests SET due = ?", [time.time() + 1])
    assert not other.hits
    spawn("ujin", "serve", "targets.yaml")
    [hit] = until(lambda: other.hits)
    assert hit.json()["message"].count("is shut") == 4


def test_a_sweep_leaves_a_target_alone_outside_its_active_hours(site):
    later = (datetime.now(UTC).hour + 12) % 24
    site["/"] = "open"
    write_targets({"site": {"url": site(), "key": "it", "active": f"{later}:00-{later}:30"}})
    assert "active hours" in sweep()["it"]["error"]
    assert not site.got("/")


@pytest.mark.usefixtures("loopback")
def test_a_service_has_a_targets_file_s_state_and_the_same_filters(site, serve):
    write_targets(*offices(site), defaults={"base": "1d", "min": "1d"})
    show(site, *["open"] * 4)
    sweep()
    service = serve("jobs-serve", "targets.yaml", "--respect-robots")
    show(site, "shut", "shut", "open", None)
    for n in range(4):
        service.post(f"/jobs/office-{n}/run")

    def keys(path):
        return [row.get("key") or row["id"] for row in service.get(path)]

    assert site.got("/robots.txt")
    assert keys("/jobs?tag=odd") == ["office-1", "office-3"]
    assert keys("/jobs?failing=true") == ["office-3"]
    assert keys("/changes?since=1h") == ["office-1", "office-0"]
    feed = etree.fromstring(service.get("/changes.atom?tag=even").encode())
    assert [title.text for title in feed.iter("{*}title")] == [
        "ujin: even",
        "office-0: Office 0 is open → Office 0 is shut",
    ]
    assert "office-0" in service.get("/ui")
    slip = job(part("site", url=site()), transform=[])
    assert "did you mean 'transforms'" in str(service.post("/jobs", slip, status=422))
    service.post("/jobs/office-3/pause")
    service.stop()
    assert [row["outcome"] for row in sweep().values()] == ["unchanged"] * 3

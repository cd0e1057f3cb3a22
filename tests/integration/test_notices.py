"""Notices for people go out together."""

import asyncio
import json
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest

from tests.support import Reply, read_lines
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources
from ujin.sinks import notices
from ujin.sinks.webhook import WebhookSink
from ujin.store import Database, Outbox

DOWN = Reply(status=404)


@pytest.fixture(autouse=True)
def _webhooks_are_for_people(monkeypatch):
    monkeypatch.setattr(WebhookSink, "merges_notices", True)


@asynccontextmanager
async def watching(site, other, count, *sinks, **keys):
    other["/"] = "ok"
    sinks = [{"webhook": {"url": other(), "backoff_secs": 600}}, {"jsonl": {"path": "out"}}, *sinks]
    targets = [{"site": {"url": site(f"/{n}"), "key": f"t{n}", **keys}} for n in range(count)]
    plan = {"rate": 999, "notify_failures": 1, "sinks": sinks, "targets": targets}
    poller = Poller(Resources.learning("state.db", Options()))
    async with poller.open():
        await poller.load(parse_targets(json.dumps(plan), "t", Options()))
        yield poller, list(poller.target_set.targets.values())


def messages(other):
    """Each message as its events, such as "failing t0"."""
    events = [hit.json() for hit in other.got("/")]
    return [
        [f"{one.get('event', 'change')} {one['job_id']}" for one in event.get("notices", [event])]
        for event in events
    ]


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def held(count):
    """Whether the delivery worker has seen this many notices, and put them off."""
    with closing(sqlite3.connect("state.db")) as db:
        return db.execute("SELECT total(due > queued_at) FROM outbox").fetchone()[0] == count


async def test_a_sweep_sends_its_notices_as_one_message_at_its_end(site, other, monkeypatch):
    monkeypatch.setattr(notices, "GATHER_SECS", 0.0)
    site["*"] = DOWN
    async with watching(site, other, 9) as (poller, targets):
        await poller.sweep(targets)
        [message] = [hit.json() for hit in other.hits]
        assert (message["event"], set(message)) == ("notices", {"event", "id", "ts", "notices"})
        alone = {event["id"]: event | {"name": None} for event in read_lines("out")}
        assert {event["id"]: event for event in message["notices"]} == alone
        assert len(message["notices"]) == 9
        site["/0"] = "a"
        await poller.sweep(targets[:1])
    assert messages(other)[1:] == [["recovered t0"], ["change t0"]]
    assert other.hits[1].json() == read_lines("out")[9]


async def test_changes_with_an_event_key_of_their_own_are_not_merged_as_notices(site, other):
    site["*"] = "a"
    label = {"fill": {"path": "", "fields": {"event": "failing"}}}
    async with watching(site, other, 2, transforms=[label]) as (poller, targets):
        await poller.sweep(targets)
    assert sorted(messages(other)) == [["failing t0"], ["failing t1"]]


async def test_a_message_that_fails_is_repeated_whole_with_its_id(site, other):
    site["*"] = DOWN
    async with watching(site, other, 3) as (poller, targets):
        other["/"] = Reply(status=503)
        await poller.sweep(targets)
        other["/"] = "ok"
        await poller.sweep([])
    assert [hit.body for hit in other.hits] == [other.hits[0].body] * 2
    assert Outbox(Database("state.db")).counts() == (0, 0)


async def test_refusals_of_another_sink_make_one_message(site, other):
    site["*"], site["/hook"] = "a", DOWN
    async with watching(site, other, 3, {"webhook": {"url": site("/hook")}}) as (poller, targets):
        for target in targets:
            await poller.poll(target)
        await eventually(lambda: Outbox(poller.resources.database).counts()[1] == 3)
        await poller.deliver(None)
    assert sorted(messages(other)[3]) == [f"undelivered t{n}" for n in range(3)]
    assert len(other.hits) == 4


async def test_a_daemon_gathers_notices_but_never_delays_a_change(site, other, monkeypatch):
    monkeypatch.setattr(notices, "GATHER_SECS", 0.05)
    site["*"], site["/3"] = DOWN, "a"
    async with watching(site, other, 4) as (poller, targets):
        await poller.poll(targets[0])
        await eventually(lambda: not Outbox(poller.resources.database).listing())
        for target in targets[1:]:
            await poller.poll(target)
        await eventually(lambda: held(2) and len(other.hits) == 2 and len(read_lines("out")) == 4)
        assert messages(other) == [["failing t0"], ["change t3"]]
        site["/1"] = "a"
        await poller.poll(targets[1])
        await eventually(lambda: len(other.hits) == 4)
    assert messages(other)[2:] == [["failing t1", "failing t2", "recovered t1"], ["change t1"]]


async def test_held_notices_outlast_their_process(site, other, monkeypatch):
    monkeypatch.setattr(notices, "GATHER_SECS", 3600.0)
    site["*"] = DOWN
    async with watching(site, other, 2) as (poller, targets):
        for target in targets:
            await poller.poll(target)
        await eventually(lambda: held(2) and len(read_lines("out")) == 2)
        assert other.hits == []
        # This is what a kill would leave.
        with closing(sqlite3.connect("state.db")) as db, closing(sqlite3.connect("left")) as left:
            db.backup(left)
    other.hits.clear()
    Path("left").replace("state.db")
    monkeypatch.setattr(notices, "GATHER_SECS", 0.0)
    async with watching(site, other, 2):
        await eventually(lambda: other.hits)
    assert messages(other) == [["failing t0", "failing t1"]]


def test_an_hour_of_outage_makes_a_handful_of_messages():
    gathering, sent, oldest = notices.NoticeBatcher(), [], None
    failures = {*range(0, 3600, 24), 20_000, 20_100}
    for second in range(21_000):
        now = 1e9 + second
        oldest = oldest or (now if second in failures else None)
        if oldest and gathering.release_at(oldest, now) <= now:
            gathering.sent(oldest, now)
            sent.append(second)
            oldest = None
    assert sent == [10, 310, 910, 1810, 2710, 3610, 20_010, 20_310]
    assert gathering.release_at(now, now - 3600) == now - 3600  # the clock was set back

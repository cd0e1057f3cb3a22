"""Sinks and the outbox."""

import fcntl
import hashlib
import hmac
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import Reply, free_port, read_lines, ujin, write_targets
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.parse import Defaults, parse_target
from ujin.jobs.targets import Plan
from ujin.session.resources import Resources
from ujin.store import Database, Outbox

FIELDS = {
    "id",
    "job_id",
    "url",
    "fingerprint",
    "ts",
    "status",
    "first",
    "payload",
    "regions",
    "diff",
}


async def run_once(site, page, *sinks, kind="site", **keys):
    """One sweep in a new engine. Returns how many deliveries are pending, and parked."""
    site["/"] = page
    poller = Poller(Resources.learning("state.db", Options.load()))
    job = parse_target(kind, {"url": site(), "sinks": sinks, **keys}, Defaults())
    async with poller.open():
        await poller.load(Plan([job], path=Path("targets.yaml")))
        await poller.sweep(poller.target_set.targets.values())
    return Outbox(Database("state.db")).counts()


def hook(site, path="/hook", **config):
    return {"webhook": {"url": site(path), **config}}


def texts(events):
    return [event["payload"]["text"] for event in events]


def posted(site, path="/hook"):
    """The text of each change that was posted, without the notices."""
    return texts(hit.json() for hit in site.got(path) if "event" not in hit.json())


def sql(statement):
    with closing(sqlite3.connect("state.db")) as db, db:
        db.execute(statement)


async def test_the_event_and_the_webhooks_contract(site, other):
    other["/hook"] = Reply(status=204)
    sink = hook(other, hmac_secret="key", method="put", headers={"X-Team": "a"})
    await run_once(site, "old", sink)
    assert await run_once(site, "new é", sink) == (0, 0)
    first, hit = other.hits
    event = hit.json()
    assert set(event) == FIELDS
    assert (event["job_id"], event["url"], event["status"]) == (site(), site(), 200)
    assert (event["first"], event["diff"]["summary"]) == (False, "old → new é")
    assert event["regions"] == {"changed": ["body"], "added": [], "removed": []}
    assert (first.json()["first"], first.json()["diff"]) == (True, None)
    assert hit.body == json.dumps(event, sort_keys=True).encode()
    signature = hmac.new(b"key", hit.body, hashlib.sha256).hexdigest()
    assert hit.headers["X-Ujin-Signature"] == f"sha256={signature}"
    assert hit.headers["Idempotency-Key"] == event["id"] != first.json()["id"]
    assert (hit.method, hit.headers["X-Team"]) == ("PUT", "a")


@pytest.mark.parametrize("status", [408, 425, 429, 500, 503])
async def test_events_wait_in_order_and_hold_up_no_other_sink(site, other, status):
    sinks = hook(other, backoff_secs=600, backoff_max_secs=600), {"jsonl": {"path": "a/out.jsonl"}}
    other["/hook"] = Reply(status=status)
    await run_once(site, "a", *sinks)
    assert await run_once(site, "b", *sinks) == (2, 0)
    assert (posted(other), texts(read_lines("a/out.jsonl"))) == (["a", "a"], ["a", "b"])
    other["/hook"] = "ok"
    assert await run_once(site, "b", *sinks) == (0, 0)
    assert posted(other) == ["a", "a", "a", "b"]
    assert len({hit.body for hit in other.hits}) == 2


async def test_a_webhooks_retry_after_is_kept_to_but_does_not_hold_polls(site):
    site["/hook"] = Reply(status=429, headers={"Retry-After": 600})
    await run_once(site, "a", hook(site))
    assert await run_once(site, "b", hook(site)) == (2, 0)
    assert len(site.got("/hook")) == 1


@pytest.mark.parametrize("status", [302, 400, 404])
async def test_a_rejected_event_is_parked_until_it_is_retried(site, other, status):
    other["/hook"] = Reply(status=status, headers={"Location": "/elsewhere"})
    assert await run_once(site, "a", hook(other)) == (0, 1)
    other["/hook"] = "ok"
    assert await run_once(site, "b", hook(other)) == (0, 1)
    [row] = json.loads(ujin("outbox", "--db", "state.db", "--json").stdout)["events"]
    assert (row["state"], row["error"], row["job_id"]) == ("parked", f"HTTP {status}", site())
    assert "pending" in ujin("outbox", "--db", "state.db", "--retry").stdout
    assert await run_once(site, "b", hook(other)) == (0, 0)
    assert [hit.path for hit in other.hits] == ["/hook"] * 3
    assert posted(other) == ["a", "b", "a"]


async def test_an_event_is_parked_after_seven_days(site):
    sink = {"webhook": {"url": f"http://127.0.0.1:{free_port()}/"}}
    assert await run_once(site, "a", sink) == (1, 0)
    sql("UPDATE outbox SET queued_at = queued_at - 7 * 86400")
    assert await run_once(site, "a", sink) == (0, 1)


async def test_waiting_events_follow_a_corrected_sink(site, other):
    other["/hook"], other["/second"] = "ok", "ok"
    await run_once(site, "a", hook(other, "/typo"), hook(other, "/second"))
    assert await run_once(site, "b", hook(other, "/second"), hook(other)) == (0, 0)
    assert posted(other) == posted(other, "/second") == ["a", "b"]


async def test_events_of_a_removed_sink_go_to_no_other(site, other):
    other["/gone"], other["/hook"] = Reply(status=500), "ok"
    await run_once(site, "a", hook(other, "/gone"), hook(other))
    other["/gone"] = "ok"
    assert await run_once(site, "a", hook(other)) == (0, 0)
    assert posted(other) == ["a"]


async def test_the_guard_covers_webhooks(site, other, monkeypatch):
    monkeypatch.setenv("EGRESS_DENYLIST", other.host)
    assert await run_once(site, "a", hook(other)) == (0, 1)
    assert other.hits == []


@pytest.mark.parametrize("written", [0, 0.5, 1])
async def test_an_append_that_was_interrupted_ends_as_exactly_one_line(site, written):
    sink, path = {"jsonl": {"path": "out.jsonl"}}, Path("out.jsonl")
    path.mkdir()
    assert await run_once(site, "a", sink) == (1, 0)
    path.rmdir()
    outbox = Outbox(Database("state.db"))
    [letter] = outbox.due(next(iter(outbox.due_times())), time.time() + 60, 1)
    # The state that a kill leaves before, during and after the write.
    line, earlier = json.dumps(letter.event) + "\n", '{"payload": {"text": "earlier"}}\n'
    outbox.note_position(letter, str(path.resolve()), len(earlier))
    path.write_text(earlier + line[: int(len(line) * written)])
    assert await run_once(site, "b", sink) == (0, 0)
    assert texts(read_lines(path)) == ["earlier", "a", "b"]


def test_the_stdout_sink_and_quiet_first():
    write_targets(
        {"command": {"argv": ["cat", "x"]}}, quiet_first=True, sinks=[{"stdout": {"prefix": "> "}}]
    )
    lines = []
    for text in ("a", "b\u2028é"):
        Path("x").write_text(text)
        lines += ujin("sweep", "targets.yaml").stdout.splitlines()
    assert [json.loads(line[2:])["payload"] for line in lines if line[0] == ">"] == ["b\u2028é"]


def test_a_sweep_says_what_it_could_not_deliver():
    write_targets(
        {"command": {"argv": ["true"]}},
        sinks=[{"webhook": {"url": f"http://127.0.0.1:{free_port()}"}}],
    )
    assert "1 delivery(ies) pending" in ujin("sweep", "targets.yaml", code=3).stderr


def test_overlapping_sweeps_announce_a_change_once(site, spawn):
    site["*"] = Reply("a", delay=0.2)
    write_targets(
        *({"http": {"url": site(f"/{n}")}} for n in range(6)), sinks=[{"jsonl": {"path": "out"}}]
    )
    sweeps = [spawn("ujin", "sweep", "targets.yaml") for _ in range(3)]
    assert [process.wait() for process in sweeps] == [0, 0, 0]
    assert sorted(event["url"] for event in read_lines("out")) == [site(f"/{n}") for n in range(6)]


def test_files_that_share_a_database_and_a_source_each_hear_of_a_change():
    for text in "ab":
        Path("x").write_text(text)
        for name in ("one", "two"):
            write_targets({"command": {"argv": ["cat", "x"]}}, sinks=[{"jsonl": {"path": name}}])
            ujin("sweep", Path("targets.yaml").rename(f"{name}.yaml"), "--db", "shared.db")
    for name in ("one", "two"):
        assert [event["payload"] for event in read_lines(name)] == ["a", "b"]


def test_a_folder_that_is_moved_keeps_its_state():
    write_targets({"command": {"argv": ["true"]}}, sinks=[{"jsonl": {"path": "~out"}}])
    Path("old").mkdir()
    Path("targets.yaml").rename("old/targets.yaml")
    ujin("sweep", "targets.yaml", cwd="old")
    ujin("sweep", "targets.yaml", cwd=Path("old").rename("new"))
    assert len(read_lines("new/~out")) == 1


async def test_a_file_that_another_program_has_locked_is_tried_later(site):
    with Path("out").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert await run_once(site, "a", {"jsonl": {"path": "out"}}) == (1, 0)
    assert await run_once(site, "a", {"jsonl": {"path": "out"}}) == (0, 0)
    assert texts(read_lines("out")) == ["a"]

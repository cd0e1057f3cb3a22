"""A watch that cannot see says so: by a notice, and by the exit code of a sweep."""

import json
import time
from random import Random

import pytest

from tests.support import Clock, Reply, part, read_lines, sweep, ujin, until, write_targets
from ujin.adapt.holds import asked_wait
from ujin.engine import notices
from ujin.engine.target import Target
from ujin.errors import Held, PollError
from ujin.jobs.parse import Defaults, parse_target
from ujin.poll.base import PollResult
from ujin.store import Database, SiteStore, TargetState, TargetStore

EVENTS = part("jsonl", path="events.jsonl")
NOW = 1_800_000_000


def phone(site):
    site["/phone"] = "ok"
    return part("notify", urls=site("/phone").replace("http", "json"))


def titles(site):
    return [hit.json()["title"] for hit in site.got("/phone")]


def seconds_until_notice(error, **keys):
    """Fail at each of a target's turns, as a daemon would give them. None if it is never told."""
    clock = Clock()
    keys = {"url": "http://127.0.0.1/", "sinks": [part("notify", urls="json://127.0.0.1/")]} | keys
    job = parse_target("site", keys, Defaults())
    target, began = Target(job, TargetState("id"), TargetStore(Database()), clock), clock.now
    for turn in range(100):
        held = (
            turn and error.retry_after and Held.held("host", began + error.retry_after - clock.now)
        )
        result = PollResult.failure(held or error)
        if notices.is_due(target, result, clock.now):
            return clock.now - began
        target.record(result, clock.now, Random(1))
        clock.now = target.next_due
    return None


def test_a_failure_is_told_after_three_turns_and_the_grace():
    assert 900 <= seconds_until_notice(PollError("HTTP 500")) < 1800
    assert seconds_until_notice(PollError("HTTP 500"), grace=0) == 5 + 10
    assert seconds_until_notice(PollError("HTTP 500"), notify_failures=2) == 5
    assert seconds_until_notice(PollError("HTTP 500"), notify_failures=0) is None


def test_a_long_hold_is_told_long_before_it_ends():
    assert 900 <= seconds_until_notice(PollError("HTTP 429", retry_after=86400)) < 1800


def test_by_default_only_people_are_told_and_also_of_the_recovery(site, other):
    site["/"] = "up"
    watch = {"url": site(), "key": "it", "quiet_first": True}
    write_targets({"site": watch}, sinks=[phone(other), EVENTS], grace=0)
    sweep()
    site["/"] = Reply(status=404)
    for expected in ([], [], ["it is failing"], ["it is failing"]):
        sweep(code=3)
        assert titles(other) == expected
    site["/"] = "up"
    sweep()
    assert titles(other) == ["it is failing", "it has recovered"]
    assert read_lines("events.jsonl") == []


def test_watches_that_fail_together_make_one_message(site, other):
    targets = ({"site": {"url": site(f"/{n}")}} for n in range(12))
    write_targets(*targets, sinks=[phone(other)], grace=0)
    for _ in range(3):
        sweep(code=3)
    assert titles(other) == ["12 watches are failing"]


def test_a_held_host_counts_as_failing_until_it_is_forgotten(site):
    site["/"] = Reply(status=429, headers={"Retry-After": str(int(time.time()) + 30 * 86400)})
    write_targets({"site": {"url": site(), "key": "it"}}, sinks=[EVENTS], notify_failures=3)
    assert [sweep(code=3)["it"]["outcome"] for _ in range(3)] == ["blocked", "skipped", "skipped"]
    [notice] = read_lines("events.jsonl")
    assert (notice["event"], "is held for" in notice["error"]) == ("failing", True)
    [host] = json.loads(ujin("learned", "targets.db", "--json").stdout)["hosts"]
    assert 86000 < host["cooldown_secs"] <= 86400
    assert f"--forget {site.host}" in json.loads(ujin("why", "it", "--json").stdout)["reason"]
    assert "nothing of" in ujin("learned", "targets.db", "--forget", "a.test", code=1).stderr
    ujin("learned", "targets.db", "--forget", site())
    site["/"] = "up"
    assert sweep("--due")["it"]["changed"]
    assert [event.get("event") for event in read_lines("events.jsonl")][1] == "recovered"


def test_a_running_daemon_stores_a_hold_at_once_and_notices_when_it_is_lifted(site, spawn):
    site["/"] = Reply(status=403, headers={"Retry-After": "20000"})
    daemon = spawn("ujin", "serve", write_targets({"site": {"url": site()}}))
    daemon.wait_for("HTTP 403")
    assert SiteStore("targets.db").get(site.host).held_until > time.time() + 19000
    site["/"] = "up"
    ujin("learned", "targets.db", "--forget", site.host)
    until(lambda: "first poll" in daemon.output, daemon.log)


@pytest.mark.parametrize(
    ("status", "headers", "wait"),
    [
        (429, {"Retry-After": NOW + 90}, 90),
        (429, {"Retry-After": (NOW + 90) * 1000}, 90),
        (429, {"Retry-After": NOW - 90}, 0),
        (503, {"Retry-After": 604800}, 86400),
        (403, {"Retry-After": 60}, 60),
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": NOW + 600}, 600),
        (403, {"X-RateLimit-Remaining": 4990, "X-RateLimit-Reset": NOW + 600}, None),
        (429, {"X-RateLimit-Remaining": "0.0", "X-RateLimit-Reset": "2027-01-15T08:05:00Z"}, 300),
        (429, {"RateLimit-Reset": 30}, 30),
        (403, {}, None),
        (404, {"Retry-After": 60}, None),
    ],
)
def test_the_wait_that_a_refusal_asks_for(status, headers, wait):
    sent = {name: str(value).encode() for name, value in headers.items()}
    assert asked_wait(status, sent.get, NOW) == wait

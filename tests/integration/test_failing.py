"""A watch that cannot see says so: by a notice, and by the exit code of a sweep."""

import json
import time

from tests.support import Reply, part, read_lines, sweep, ujin, until, write_targets
from ujin.store import SiteStore

EVENTS = part("jsonl", path="events.jsonl")


def phone(site):
    site["/phone"] = "ok"
    return part("notify", urls=site("/phone").replace("http", "json"))


def titles(site):
    return [hit.json()["title"] for hit in site.got("/phone")]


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

"""Events that a sink does not take: how they show, and how they get on their way again."""

import json
import resource
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.integration.test_dashboard import Visitor
from tests.integration.test_delivery import hook, posted, run_once, sql
from tests.support import Reply, job, part, read_lines, sweep, ujin, until, write, write_targets
from ujin.config.environment import Options
from ujin.sinks.webhook import WebhookSink
from ujin.store import Database, Outbox, PendingEvents, SinkRef
from ujin.store.backlog import Backlog

OUT = {"jsonl": {"path": "out"}}
SLOW = {"backoff_secs": 600, "backoff_max_secs": 600}
REFUSED, DOWN = Reply(status=401), Reply(status=503)


def notices(path="out"):
    return [event for event in read_lines(path) if "event" in event]


def waiting(*flags):
    return json.loads(ujin("outbox", "--json", *flags).stdout)["events"]


def write_shop(site, *sinks):
    write_targets({"site": {"url": site(), "key": "shop"}}, sinks=sinks)


@pytest.mark.parametrize(("reply", "failing", "parked"), [(DOWN, 2, 0), (REFUSED, 0, 2)])
def test_they_show_in_the_exit_code_in_why_and_in_health(
    site, other, serve, reply, failing, parked
):
    other["*"] = reply
    write_shop(site, hook(other, "/a-long-and-secret-path"))
    for site["/"] in "abb":
        sweep(code=3)
    [stuck] = json.loads(ujin("why", "shop", "--json").stdout)["undelivered"]
    assert stuck.pop("since") < other.hits[0].at
    counts, error = {"failing": failing, "parked": parked}, f"HTTP {reply.status}"
    assert stuck == {"sink": "webhook", "to": other("/***"), "error": error} | counts
    assert f"for webhook {other('/***')}, since" in ujin("why", "shop").stdout
    service = serve("api", "targets.yaml", "--db", "targets.db", UJIN_API_KEY="k" * 20)
    assert service.get("/health")["outbox"] == {"pending": failing} | counts
    service.stop()
    other["*"] = "ok"
    ujin("outbox", "--retry")
    sweep()
    assert json.loads(ujin("why", "shop", "--json").stdout)["undelivered"] == []


def test_notify_failures_0_turns_their_notice_off_too(site):
    site["/"], site["/hook"] = "a", REFUSED
    write_targets({"site": {"url": site()}}, sinks=[hook(site), OUT], notify_failures=0)
    sweep(code=3)
    assert (len(read_lines("out")), notices()) == (1, [])


def test_a_job_shows_them_and_health_answers_while_the_database_is_locked(site, serve):
    site["/"], site["/hook"] = "a", REFUSED
    write("workflows/shop.yaml", job(part("site", url=site()), hook(site), OUT))
    service = serve("jobs-serve", "--db", "jobs.db")
    service.post("/jobs/shop/run")
    assert until(notices)[0]["error"] == "HTTP 401"
    assert service.get("/jobs/shop/why")["undelivered"][0]["parked"] == 1
    assert "1 undelivered" in service.get("/ui/jobs/shop")
    until(lambda: service.get("/health")["outbox"] == {"pending": 0, "failing": 0, "parked": 1})
    with closing(sqlite3.connect("jobs.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError):  # this write has the database's thread waiting
            build_opener(ProxyHandler({})).open(f"{service.url}/outbox/retry", b"", 0.2)
        assert service.get("/health")["outbox"]["parked"] == 1


async def test_the_other_sinks_hear_once_for_each_spell_of_refusals(site, other):
    sinks = hook(other, "/s3cr3t"), OUT, {"csv": {"path": "out.csv"}}
    for other["*"], page in [(REFUSED, "a"), (REFUSED, "b")]:
        await run_once(site, page, *sinks)
    [notice] = notices()
    assert len(notice.pop("id")) == 32
    assert notice.pop("ts") >= other.hits[0].at
    assert notice == {
        "event": "undelivered",
        "job_id": site(),
        "url": site(),
        "sink": "webhook",
        "to": other("/***"),
        "error": "HTTP 401",
    }
    for other["*"], page, count in [("ok", "c", 1), (REFUSED, "d", 2)]:
        await run_once(site, page, *sinks)
        assert len(notices()) == len({notice["id"] for notice in notices()}) == count
    assert posted(other, "/s3cr3t") == list("abcd")
    assert len(Path("out.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize(("minutes", "quiet_sweeps"), [(14, 4), (16, 2)])
async def test_a_failing_sink_is_reported_after_15_minutes_and_three_tries(
    site, other, minutes, quiet_sweeps
):
    other["*"], sinks = DOWN, (hook(other, **SLOW), OUT)
    await run_once(site, "a", *sinks)
    sql(f"UPDATE outbox SET queued_at = queued_at - {minutes} * 60")
    for sweeps in range(2, 5):
        await run_once(site, str(sweeps), *sinks)
        assert len(notices()) == (sweeps > quiet_sweeps)


async def test_a_refused_notice_leads_to_no_notice(site, other):
    other["/a"] = REFUSED
    other["/b"] = lambda hit: REFUSED if "event" in hit.json() else "ok"
    for _ in range(2):
        assert await run_once(site, "a", hook(other, "/a"), hook(other, "/b"), OUT) == (0, 2)
    assert (len(other.hits), len(notices())) == (3, 1)


async def test_a_sink_is_reported_when_its_changes_wait_behind_a_notice(site, other):
    sinks = hook(other, "/a"), hook(other, "/b", **SLOW), OUT
    other["/a"], other["/b"] = REFUSED, lambda hit: DOWN if "event" in hit.json() else "ok"
    await run_once(site, "a", *sinks)
    sql("UPDATE outbox SET queued_at = queued_at - 3600, attempts = 5")
    await run_once(site, "b", *sinks)
    assert [notice["error"] for notice in notices()] == ["HTTP 401", "HTTP 503"]


async def test_a_notice_has_no_secret_that_the_sinks_error_had(site, monkeypatch):

    async def deliver(self, event, attempt):
        raise ValueError(
            f"{self.config.url} has no bot t0ken-of-the-bot, nor {self.config.headers}"
        )

    monkeypatch.setattr(WebhookSink, "deliver", deliver)
    await run_once(site, "a", hook(site, "/x/t0ken-of-the-bot", headers={"X-Key": "t0ken2"}), OUT)
    assert "has no bot" in notices()[0]["error"]
    assert "t0ken" not in f"{notices()}{Outbox(Database('state.db')).listing()}"


async def test_an_event_that_a_transform_fails_on_is_reported(site):
    steps = [{"template": {"template": "{payload[text]:d}"}}]
    assert await run_once(site, "a", OUT, transforms=steps) == (0, 1)
    assert [(notice["sink"], notice["to"]) for notice in notices()] == [("transforms", None)]


def test_events_follow_a_token_that_two_sinks_share_through_a_time_when_it_is_unset(
    site, other, monkeypatch
):
    other["*"] = lambda hit: "ok" if "=new" in hit.path else REFUSED
    write_shop(site, hook(other, "/a?t=${TOKEN}"), hook(other, "/b?t=${TOKEN}"))
    monkeypatch.setenv("TOKEN", "old")
    site["/"] = "one"
    sweep(code=3)
    monkeypatch.delenv("TOKEN")
    site["/"] = "two"
    sweep(code=3)
    assert posted(other, "/a?t=") == ["two"]
    monkeypatch.setenv("TOKEN", "new")
    sweep()
    assert posted(other, "/a?t=new") == posted(other, "/b?t=new") == ["one", "two"]


def ref(url):
    kind, config = ("webhook", {"url": url}) if url[:4] == "http" else ("notify", {"urls": [url]})
    return SinkRef(url.encode().hex() + ".", kind, json.dumps(config))


H, BOT, NEW_BOT = "http://127.0.0.1", "tgram://123456789:old_token", "tgram://987654321:new_token"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([f"{H}/a/T", f"{H}/b/T"], [f"{H}/b/U", f"{H}/a/U"], [f"{H}/a/U", f"{H}/b/U"]),
        ([f"{H}/a-T", f"{H}/b-T"], [f"{H}/b-U", f"{H}/a-U"], [f"{H}/a-U", f"{H}/b-U"]),
        (
            [f"{BOT}/1", f"{BOT}/2"],
            [f"{NEW_BOT}/2", f"{NEW_BOT}/1"],
            [f"{NEW_BOT}/1", f"{NEW_BOT}/2"],
        ),
        (["discord://111/old"], ["discord://222/new"], ["discord://222/new"]),
        (["json://127.0.0.1/old"], ["json://127.0.0.1/new"], ["json://127.0.0.1/new"]),
        # One sink is removed as the other gets a new token.
        ([f"{H}/a/T", f"{H}/b/T"], [f"{H}/b/U"], [f"{H}/a/T", f"{H}/b/U"]),
        # Nothing says which is which.
        ([f"{H}/S", f"{H}/T"], [f"{H}/U", f"{H}/V"], None),
        ([f"{H}/a"], ["http://127.0.0.2/a"], None),
        ([f"{H}:81/a"], [f"{H}:82/a"], None),
        (["json://127.0.0.1/a"], ["json://127.0.0.2/a"], None),
        (["ntfy://127.0.0.1/topic"], ["ntfy://topic"], None),
        ([f"{BOT}/1"], ["discord://222/new"], None),
        (["mailto://u:p@a.test?smtp=127.0.0.1"], ["mailto://u:p@a.test?smtp=127.0.0.2"], None),
    ],
)
def test_where_waiting_events_go_after_an_edit(before, after, expected):
    """Nothing is sent here."""
    outbox = Outbox(Database())
    for number, url in enumerate(before):
        others = [ref(one) for one in before if one != url]
        outbox.post("t", PendingEvents([{"id": str(number)}], [ref(url)], skipped=others))
    for _ in range(2):
        outbox.readdress({"t": list(map(ref, after))})
    letters = [letter for sink in outbox.due_times() for letter in outbox.due(sink, 9e9, 9)]
    assert [letter.sink for letter in sorted(letters)] == list(map(ref, expected or before))


@pytest.mark.slow
def test_events_are_picked_and_moved_by_hand(site, other, make_site):
    def write_both(*sinks):
        targets = ({"site": {"url": site(f"/{key}"), "key": key}} for key in ("shop", "news"))
        write_targets(*targets, sinks=sinks)

    new = make_site("127.0.0.3")
    site["*"], other["*"], new["*"] = "a", DOWN, "ok"
    write_both(hook(other))
    sweep(code=3)
    write_both(hook(new), hook(new, "/${UNSET}"))
    sweep(code=3)
    assert new.hits == []
    for flags, message in [
        (["--move-to", "webhook"], f"several sinks of shop, which has 1: webhook {new('/hook')};"),
        (["--move-to", "3"], "names no sink"),
        (["--move-to", "2"], "a variable that is not set"),
    ]:
        assert message in ujin("outbox", "--target", "shop", *flags, code=1).stderr
    ujin("outbox", "--retry", "--drop", code=2)
    ujin("outbox", "--drop", "--id", "", code=2)
    ujin("outbox", "--target", "sho", "--sink", other.host, "--move-to", "/hook")
    sweep(code=3)
    assert [hit.json()["job_id"] for hit in new.hits] == ["shop"]
    [left] = waiting()
    assert waiting("--drop") == waiting("--id", left["id"][:8]) == [left]
    ujin("outbox", "--drop", "--state", "pending", "--id", "z")
    assert waiting() == [left]
    ujin("outbox", "--drop", "--state", "pending", "--id", left["id"][:8])
    sweep()


def test_a_moved_event_of_a_callers_job_gains_no_rights(site, other, serve, loopback):
    site["/"], other["/hook"], site["/new"] = "a", DOWN, "ok"
    service, source = serve("jobs-serve"), part("site", url=site())
    name = service.post("/jobs", job(source, part("webhook", url=other("/hook"))))["id"]
    service.post(f"/jobs/{name}/run")
    service("PUT", f"/jobs/{name}", job(source, part("webhook", url=site("/new"))))
    service.stop()
    ujin("outbox", "--move-to", "1")
    outbox = Outbox(Database(Options.load().jobs_db))
    [[letter]] = [outbox.due(sink, 9e9, 9) for sink in outbox.due_times()]
    assert (site("/new") in letter.sink.config, letter.sink.operator) == (True, False)


@pytest.mark.parametrize("door", ["command", "route", "dashboard"])
def test_a_manual_retry_overrides_retry_after_in_a_running_service(site, serve, door):
    site["/"], site["/hook"] = "a", Reply(status=429, headers={"Retry-After": 3600})
    write("workflows/shop.yaml", job(part("site", url=site()), hook(site)))
    service = serve("jobs-serve")
    service.post("/jobs/shop/run")
    until(lambda: service.get("/health")["outbox"]["failing"])
    site["/hook"] = "ok"
    if door == "command":
        ujin("outbox", "--retry")
    elif door == "route":
        service.post("/outbox/retry")
    else:
        Visitor(service).open("/ui/outbox", do="retry")
    until(lambda: not service.get("/outbox"), timeout=20)
    assert posted(site) == ["a", "a"]


@pytest.mark.parametrize(("status", "left"), [(200, []), (400, ["parked"])])
def test_on_a_full_disk_an_event_is_sent_once(site, serve, loopback, status, left):
    """The limit on the size of files stands in for a disk, which a test cannot fill."""
    site["/"], service = "a", serve("api")
    limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)

    def fill_the_disk(hit):
        if len(site.got("/hook")) == 1:
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
        return Reply(status=status)

    site["/hook"] = fill_the_disk
    service.post("/targets", part("site", url=site(), sinks=[hook(site)]))
    service.process.wait_for("the disk may be full")
    service.post("/sweep")  # which cuts the wait after the error short
    assert service.get("/health")["outbox"]["pending"] == 1
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
    service.post("/sweep")
    until(lambda: [row["state"] for row in service.get("/outbox")] == left)
    assert posted(site) == ["a"]


def packed(text):
    return f"x'{zlib.compress(text).hex()}'"


@pytest.mark.parametrize(
    "body", ["x'00ff'", "CAST(x'ff' AS TEXT)", packed(b"{"), packed(b"[]"), None]
)
async def test_a_damaged_event_is_parked_and_the_rest_go_on(site, other, body):
    other["*"], sinks = DOWN, (hook(other, **SLOW), OUT)
    for page in "ab":
        await run_once(site, page, *sinks)
    first = "WHERE number = (SELECT min(number) FROM outbox_events)"
    sql(
        f"UPDATE outbox_events SET body = {body} {first}"
        if body
        else f"DELETE FROM outbox_events {first}"
    )
    other["*"] = "ok"
    assert await run_once(site, "b", *sinks) == (0, 1)
    assert posted(other)[-1] == "b"
    [row] = Outbox(Database("state.db")).listing()
    assert row["error"].startswith("the stored event is damaged: ")
    assert [notice["error"] for notice in notices()] == [row["error"]]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("UPDATE sinks SET config = '{'", "stored config is damaged"),
        ("UPDATE sinks SET config = CAST(x'ff' AS TEXT)", "stored config is damaged"),
        ("UPDATE sinks SET config = '{\"url\": 5}'", "url"),
        ("UPDATE sinks SET kind = 'wehbook'", "unknown sink kind"),
        ("DELETE FROM sinks", "stored sink is missing"),
    ],
)
async def test_a_damaged_sink_parks_its_events_and_breaks_no_listing(site, other, damage, reason):
    other["*"] = DOWN
    await run_once(site, "a", hook(other, **SLOW))
    sql(damage)
    assert len(Outbox(Database("state.db")).listing()) == 1
    assert await run_once(site, "b", OUT) == (0, 1)
    assert reason in Outbox(Database("state.db")).listing()[0]["error"]
    # Once the sink is in the file again, its stored config is mended from there.
    other["*"] = "ok"
    await run_once(site, "b", hook(other, **SLOW), OUT)
    Backlog(Database("state.db")).retry()
    assert await run_once(site, "b", hook(other, **SLOW), OUT) == (0, 0)
    assert posted(other) == ["a", "a"]

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import ujin as package
from tests.support import Reply, run, sweep, ujin, until, write_targets
from ujin.adapt import StrategyFeedback

COMMANDS = [
    "doctor",
    "init",
    "demo",
    "sweep",
    "serve",
    "watch",
    "learned",
    "outbox",
    "api",
    "jobs-serve",
    "scrape",
    "scrape-serve",
    "plan",
    "html",
    "markdown",
    "screenshot",
    "stats",
    "scale",
    "obscura-build",
]
FAST = {"base": 0.2, "min": 0.05, "max": 30}


def test_version():
    assert ujin("--version").stdout == f"ujin {package.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_examples(command):
    assert re.search(rf"Examples:\n +ujin {command}", ujin(command, "--help").stdout)


def test_help_imports_neither_scrapy_nor_fastapi():
    imports = run("ujin", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "ujin.cli" in imports
    assert not re.search("scrapy|fastapi", imports)


def test_doctor_tries_each_backend_that_it_finds():
    report = ujin("doctor", env=os.environ | {"OBSCURA_BIN": "false", "COLUMNS": "200"}).stdout
    assert re.search(r"http backend +ok +scrapy 2\.19", report)
    assert re.search(r"obscura backend +failed +\S+ does not tell its version", report)
    for engine in ("playwright", "selenium"):
        assert re.search(rf"{engine} backend +ok +\S+ rendered a page", report)


def test_init_does_not_overwrite_unless_forced():
    Path("targets.yaml").write_text("mine")
    assert "already exists" in ujin("init", code=1).stderr
    assert Path("targets.yaml").read_text() == "mine"
    ujin("init", "-f")
    assert "targets:" in Path("targets.yaml").read_text()


def test_the_demo_catches_the_changes_and_not_the_noise():
    output = ujin("demo").stdout
    assert "- Kettle: €19.99\n    + Kettle: €17.49" in output
    assert "1 added: Teapots are back" in output
    assert "Teapot: left 29 → 28" in output
    assert "Advert no." not in output
    assert re.search(r"about +\d+ +0 ", output)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["sweep", "nope.yaml"], "ujin: targets file not found: nope.yaml"),
        (["serve", "bad.yaml"], "ujin: invalid YAML in bad.yaml (line 2, column 1)"),
        (["sweep", "."], "ujin: cannot read .: Is a directory"),
        (["sweep", "targets.yaml", "--db", "bad.yaml"], "file is not a database"),
        (["sweep", "targets.yaml", "--db", "bad.yaml/x.db"], "cannot use the database"),
        (["watch", "example"], "should start with http://"),
        (["learned", "nope.db"], "ujin: database not found: nope.db"),
        (["init", "a/b.yaml"], "ujin: cannot write a/b.yaml"),
    ],
)
def test_errors_exit_1_with_no_traceback(args, message):
    Path("bad.yaml").write_text("targets: [\n")
    write_targets()
    assert message in ujin(*args, code=1).stderr


def test_a_sweep_shows_diffs_and_failures(site):
    write_targets({"site": {"url": site(), "key": "shop"}}, {"http": {"url": site("/gone")}})
    site["/"] = "<p>a<p>Price 5"
    assert "state is in targets.db" in ujin("sweep", "targets.yaml", code=3).stderr
    site["/"] = "<p>a<p>Price [red]4\x1b[2J"
    output = ujin("sweep", "targets.yaml", code=3).stdout
    assert "    - Price 5\n    + Price [red]4 [2J\n" in output
    assert f"error     {site('/gone')}  HTTP 404 Not Found" in output
    assert output.endswith("swept 2 target(s); changed: ['shop']\n")
    site["/gone"] = "back"
    sweep()
    assert ujin("sweep", "targets.yaml").stdout == "swept 2 target(s); changed: none\n"


def test_json_rows_are_in_the_files_order(site, other):
    site["/"], other["/"] = Reply({"n": 1}, delay=0.2), {"n": 2}
    write_targets(*({"api": {"url": s(), "key": s.host}} for s in (site, other)))
    first, second = sweep("--db", "else/where.db"), sweep("--db", "else/where.db")
    assert list(first) == [site.host, other.host]
    assert second[site.host] == {
        "key": site.host,
        "outcome": "unchanged",
        "ok": True,
        "changed": False,
        "first": False,
        "status": 200,
        "fingerprint": first[site.host]["fingerprint"],
        "error": None,
        "retry_after": None,
        "payload": {"n": 1},
        "diff": None,
    }
    assert not Path("targets.db").exists()


def test_due_polls_only_what_is_due():
    targets = [
        {"command": {"argv": ["true"], "key": k, "base": b, "max": b}}
        for k, b in (("soon", 0.001), ("late", 9999))
    ]
    write_targets(*targets)
    assert list(sweep("--due")) == ["soon", "late"]
    assert list(sweep("--due")) == ["soon"]


def test_mending_a_target_closes_its_circuit(site):
    site["/"] = "<b>a</b>"
    write_targets({"site": {"url": site(), "selectors": ["i"]}})
    assert [sweep(code=3)[site()]["outcome"] for _ in range(5)] == ["broken"] * 5
    assert sweep(code=3)[site()]["outcome"] == "skipped"
    write_targets({"site": {"url": site(), "selectors": ["b"]}})
    assert sweep("--due")[site()]["outcome"] == "changed"


def test_a_terminal_gets_colour_and_progress(site):
    write_targets({"site": {"url": site()}})
    site["/"] = "old"
    sweep()
    site["/"] = Reply("new", delay=0.3)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ujin", "sweep", "targets.yaml"]
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert b"\x1b[31m    - old" in screen
    assert b"\x1b[32m    + new" in screen
    assert b"0/1" in screen


def test_secrets_stay_out_of_all_output(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    monkeypatch.setenv("LOG_LEVEL", "debug")
    site["/?t=hunter2-hunter2"] = "a"
    write_targets(
        {"http": {"url": site("/?t=${TOKEN}"), "headers": {"Authorization": "Bearer sesame"}}},
        {"command": {"argv": ["sh", "-c", "echo bad ${TOKEN} >&2; exit 1"]}},
        sinks=["stdout", {"webhook": {"url": site("/hooks/T000/opensesame")}}],
    )
    done = ujin("sweep", "targets.yaml", code=3)
    shown = done.stdout + done.stderr + ujin("outbox").stdout
    assert "Crawled (200)" in shown
    assert "bad ${TOKEN}" in shown
    assert not re.search("hunter2|sesame", shown)


def test_learned(site):
    site["/"] = Reply(status=429, headers={"Retry-After": 600})
    write_targets({"http": {"url": site()}})
    sweep(code=3)
    StrategyFeedback("s.db").record(site.host, ("http", "html"), ok=True)
    report = json.loads(ujin("learned", "targets.db", "--json", "--strategy-db", "s.db").stdout)
    [host] = report["hosts"]
    assert " ".join(host) == (
        "host last_status last_latency p50_latency error_count rate_limit_count crawl_delay "
        "interval last_seen recommended_interval concurrency_factor health rate_limited "
        "should_cooldown cooldown_secs recommended_strategy"
    )
    assert (host["host"], host["interval"], host["should_cooldown"]) == (site.host, 0.5, True)
    assert host["recommended_strategy"] == ["http", "html"]
    assert re.search(r"127\.0\.0\.1 +429 ", ujin("learned", "targets.db").stdout)
    assert "knows nothing" in ujin("learned", "targets.db", "--host", "x").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_adapts_and_stops_cleanly(site, spawn, number):
    site["/busy"], site["/quiet"] = lambda hit: str(len(site.hits)), "a"
    write_targets(
        *({"site": {"url": site(f"/{k}"), "key": k}} for k in ("busy", "quiet")), defaults=FAST
    )
    daemon = spawn("ujin", "serve", "targets.yaml", "-v")
    daemon.wait_for("unchanged quiet", 5)
    daemon.send_signal(number)
    assert daemon.wait() == 0
    assert "Traceback" not in daemon.output
    busy, quiet = (
        [float(s) for s in re.findall(rf" {k} .*next in ([\d.]+)s", daemon.output)]
        for k in ("busy", "quiet")
    )
    assert busy[-1] < 0.2 < quiet[-1]
    assert not sweep()["quiet"]["changed"]


def test_serve_follows_its_file_and_survives_a_bad_edit(site, spawn):
    site["*"] = "a"
    old, new = ({"site": {"url": site(f"/{key}"), "key": key}} for key in ("old", "new"))
    write_targets(old, defaults={"base": 0.1, "max": 0.1})
    daemon = spawn("ujin", "serve", "targets.yaml")
    daemon.wait_for("changed   old")
    Path("targets.yaml").write_text("targets: [")
    daemon.wait_for("the targets stay as they were")
    site["/old"] = "b"
    daemon.wait_for("a → b")
    write_targets(new, defaults={"base": 0.1, "max": 0.1})
    daemon.wait_for("changed   new")
    polls = len(site.got("/old"))
    until(lambda: len(site.got("/new")) > 5)
    assert len(site.got("/old")) == polls


def test_a_second_serve_waits_and_takes_over(site, spawn):
    site["/"] = "a"
    write_targets({"site": {"url": site()}}, defaults=FAST)
    first = spawn("ujin", "serve", "targets.yaml")
    first.wait_for("first poll")
    second = spawn("ujin", "serve", "targets.yaml")
    second.wait_for("another process is serving")
    write_targets({"site": {"url": site(), "key": "edited"}}, defaults=FAST)
    first.kill()
    site["/"] = "b"
    second.wait_for("edited  a → b")


def test_an_interrupted_sweep_reports_what_it_had_found(site, other, spawn):
    site["/"], other["/"] = "a", Reply(delay=600)
    write_targets(*({"site": {"url": s(), "key": s.host}} for s in (site, other)))
    process = spawn("ujin", "sweep", "targets.yaml")
    process.wait_for("first poll")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert process.output.endswith("changed: ['127.0.0.1']\nujin: the sweep was interrupted\n")
    assert "swept 1 target(s)" in process.output


def test_watch_posts_events_with_a_key(site, spawn):
    site["/"], site["/hook"] = "<b>1</b><i>x</i>", "ok"
    flags = "--selector", "b", "--base", "0.1", "--webhook", site("/hook")
    daemon = spawn("ujin", "watch", site(), *flags)
    daemon.wait_for("first poll")
    site["/"] = "<b>2</b><i>y</i>"
    until(lambda: len(site.got("/hook")) == 2)
    event = site.got("/hook")[1].json()
    assert (event["key"], event["diff"]["summary"]) == (site(), "1 → 2")
    assert Path("ujin-data/watch.db").exists()

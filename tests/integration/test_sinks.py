"""The `csv` sink, notices, history, and each sink as a pipeline of its own."""

import csv
import json
import time
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.integration.test_delivery import hook, run_once
from tests.support import Reply, free_port, read_lines, run, ujin, until, write
from ujin.store import Claim, Database, History, Outbox, Run, TargetStore
from ujin.store.baseline import Baseline, BaselineVersion


def table(path="out.csv", **format):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, **format))


async def export(site, rows, **config):
    return await run_once(site, rows, {"csv": {"path": "out.csv", **config}}, kind="api")


async def test_csv_has_a_column_for_every_field(site):
    await export(site, [{"z": 1, "a": 'é, "x"\ny'}, 7, {"a": [1], "extra": 1}])
    await export(site, {"a": True, "b": 2, "z": None})
    assert table() == [
        ["z", "a", "extra", "b"],
        ["1", 'é, "x"\ny', "", ""],
        ["", "[1]", "1", ""],
        ["", "true", "", "2"],
    ]


async def test_csv_options(site):
    config = {"columns": ["b", "a"], "header": False, "delimiter": "\\t"}
    await export(site, {"rows": [{"a": 1, "b": 2}]}, path_in_event="payload.rows", **config)
    assert table(delimiter="\t") == [["2", "1"]]


async def test_edited_columns_move_no_value_under_another_heading(site):
    await export(site, {"a": 1, "b": 2}, columns=["a", "b"])
    await export(site, {"a": 3, "b": 4, "c": 5}, columns=["c", "b"])
    assert await export(site, {"a": 6}, columns=["A"]) == (0, 1)
    assert table() == [["a", "b"], ["1", "2"], ["", "4", "5"]]
    assert "1 parked event(s) deleted" in ujin("outbox", "--db", "state.db", "--drop").stderr
    assert Outbox(Database("state.db")).counts() == (0, 0)


async def test_no_text_is_a_formula(site):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    for number in range(2):
        await export(site, [{"=k": text} for text in (*texts, -number - 1, "-1.5", "a=b")])
    cells = [f"'{text}" for text in texts]
    assert [cell for [cell] in table()] == ["'=k"] + [
        cell for number in ("-1", "-2") for cell in (*cells, number, "-1.5", "a=b")
    ]


@pytest.mark.parametrize("start", ["\ufeffb,a\r\n1,2\r\n", "\n b , a\n1,2", '"b","a"\r1,2\r'])
async def test_csv_appends_to_a_file_that_a_spreadsheet_has_saved(site, start):
    Path("out.csv").write_bytes(start.encode())
    await export(site, {"a": "x", "b": "y"})
    assert table()[-2:] == [["1", "2"], ["y", "x"]]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("a,b\n".encode("utf-16"), "not UTF-8"),
        ("a,b\né,1\n".encode("cp1252"), "not UTF-8"),
        (b"a;b\n", "has the delimiter ';'"),
        (b"c,d\n", "none of the keys"),
    ],
)
async def test_csv_leaves_a_file_that_it_would_spoil(site, start, message):
    Path("out.csv").write_bytes(start)
    assert await export(site, {"a": 1, "b": 2}) == (0, 1)
    assert message in Outbox(Database("state.db")).listing()[0]["error"]
    assert Path("out.csv").read_bytes() == start


@pytest.mark.parametrize("written", [0, 2, 4, 6])
async def test_an_interrupted_csv_append_ends_as_one_header_and_one_row(site, written):
    path = Path("out.csv")
    path.mkdir()
    await export(site, {"a": 1})
    path.rmdir()
    outbox = Outbox(Database("state.db"))
    [letter] = outbox.due(next(iter(outbox.due_times())), time.time() + 60, 1)
    outbox.note_position(letter, str(path.resolve()), 0)
    path.write_bytes(b"a\r\n1\r\n"[:written])
    await export(site, {"a": 1, "same row": "again"})
    assert table() == [["a", "same row"], ["1", ""], ["1", "again"]]


async def test_one_notice_when_a_job_begins_to_fail_and_one_when_it_recovers(site):
    down, keys = (
        Reply(status=403),
        {"notify_failures": 2, "transforms": [{"select": {"where": {"a": 1}}}]},
    )
    for page in (down, "a", down, down, down, "a", "a", down, down):
        await run_once(site, page, {"jsonl": {"path": "out"}}, **keys)
    failing, recovered, again = read_lines("out")
    assert (failing["event"], failing["outcome"]) == ("failing", "blocked")
    assert (failing["error"], failing["job_id"]) == ("HTTP 403 Forbidden", site())
    assert (recovered["event"], again["event"]) == ("recovered", "failing")
    assert len({failing["id"], recovered["id"], again["id"]}) == 3


async def test_a_quiet_first_poll_still_teaches_dedupe(site):
    keys = {"quiet_first": True, "transforms": [{"dedupe": {"key": "id"}}], "kind": "api"}
    for page in ([1], [1, 2]):
        await run_once(site, page, {"jsonl": {"path": "out"}}, **keys)
    assert [event["payload"] for event in read_lines("out")] == [[2]]


def test_retention():
    database, now = Database(), time.time()
    history, store = History(database), TargetStore(database)

    def runs(job, times):
        return [(job, Run(at, at, True, False, None, None, None)) for at in times]

    history.add_runs(runs("busy", [now + n for n in range(1200)]) + runs("old", [now - 31 * 86400]))
    history.add_runs(runs("old", [now]))
    with database.reading() as db:
        counts = dict(db.execute("SELECT job, count(*) FROM runs GROUP BY job"))
    assert (counts, history.runs("busy")[0]["started_at"]) == ({"busy": 1000, "old": 1}, now + 1199)
    [state] = store.claim([Claim("o", "s", "k", True)], None)
    for n in range(1, 61):
        event = {"ts": now, "fingerprint": "", "payload": n}
        store.commit(state.id, Baseline(BaselineVersion(n, "", ""), n), True, None, ("busy", event))
    assert [result["payload"] for result in history.results("busy", 99)] == list(range(60, 10, -1))


SPIDER = """
import asyncio
from pathlib import Path
import scrapy


class Plain(scrapy.Spider):
    name = "plain"

    async def start(self):
        while Path("wait").exists():
            await asyncio.sleep(0.02)
        for n in range(int(self.count)):
            yield {"n": n}
"""


def crawl(*kinds, count=3, reactor=False, **settings):
    """The command for a stock spider with these pipelines, and no add-on."""
    pipelines = {f"ujin.pipelines.{kind}Pipeline": 300 for kind in kinds}
    settings |= {"ITEM_PIPELINES": pipelines, "TWISTED_REACTOR_ENABLED": int(reactor)}
    settings |= {"TELNETCONSOLE_ENABLED": 0, "REMOTE_CONTROL_ENABLED": 0}
    flags = [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
    return "scrapy", "runspider", write("plain.py", SPIDER), "-a", f"count={count}", *flags


@pytest.mark.parametrize("reactor", [True, False])
def test_sinks_as_the_pipelines_of_any_spider(site, reactor):
    site["/hook"], items = "ok", [{"n": n} for n in range(3)]
    settings = {
        "UJIN_WEBHOOK_SINK": hook(site)["webhook"],
        "UJIN_JSONL_SINK": {"path": "out"},
        "UJIN_CSV_SINK": {"path": "out.csv"},
    }
    kinds = "Webhook", "Jsonl", "Csv", "Stdout", "Sqlite"
    done = run(*crawl(*kinds, reactor=reactor, **settings), "-O", "items.jsonl")
    assert "ERROR" not in done.stderr
    stored = History(Database("ujin-data/plain-outbox.db")).events("plain")[::-1]
    printed = map(json.loads, done.stdout.splitlines())
    for events in (read_lines("out"), stored, printed, [hit.json() for hit in site.hits]):
        assert [event["payload"] for event in events] == items
    assert (table(), read_lines("items.jsonl")) == ([["n"], ["0"], ["1"], ["2"]], items)


@pytest.mark.slow
def test_a_pipelines_items_wait_for_the_next_run_while_its_sink_is_down(site):
    site["/hook"], setting = Reply(status=503), hook(site)["webhook"]
    assert "3 pending" in run(*crawl("Webhook", UJIN_WEBHOOK_SINK=setting)).stderr
    site["/mended"] = "ok"
    run(*crawl("Webhook", count=0, UJIN_WEBHOOK_SINK={"url": site("/mended")}))
    assert [hit.json()["payload"]["n"] for hit in site.got("/mended")] == [0, 1, 2]


def test_a_pipeline_with_a_bad_setting_stops_the_crawl(spawn):
    process = spawn(*crawl("Webhook"), "-O", "items.jsonl")
    assert process.wait() == 1
    assert "UJIN_WEBHOOK_SINK: webhook sink: missing required config key 'url'" in process.output
    assert ("Traceback" in process.output, read_lines("items.jsonl")) == (False, [])


def test_the_ws_pipeline_serves_its_own_socket(spawn):
    port = free_port()
    Path("wait").touch()
    process = spawn(*crawl("Ws", UJIN_WS_SINK={"port": port}))
    until(lambda: "Broadcasting" in process.output, process.log)
    with connect(f"ws://127.0.0.1:{port}/jobs/events", proxy=None) as socket:
        Path("wait").unlink()
        assert [json.loads(text)["payload"]["n"] for text in (socket.recv(30) for _ in "123")] == [
            0,
            1,
            2,
        ]
    assert (process.wait(), "Traceback" in process.output) == (0, False)

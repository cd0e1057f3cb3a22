"""What each released format stored still opens, whole."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests import formats
from tests.formats import DB
from tests.support import DATA, sweep, ujin, write, write_targets

SINK = {"webhook": {"url": "http://127.0.0.1:9/hook"}}


def test_format_1_keeps_its_baseline_its_dedupe_memory_and_its_waiting_event():
    with closing(sqlite3.connect("targets.db")) as db:
        db.executescript((DATA / "formats" / "1.sql").read_text())
    assert "Its learned interval" in ujin("why", "price").stdout
    price = {"argv": ["cat", "price.txt"], "key": "price", "transforms": ["dedupe"]}
    write_targets({"command": price | {"sinks": [SINK]}})
    write("price.txt", "17.49\n")
    assert sweep(code=3)["price"]["diff"]["summary"] == "19.99 → 17.49"
    write("price.txt", "19.99\n")  # which dedupe saw under the old format
    assert sweep(code=3)["price"]["changed"]
    assert len(json.loads(ujin("outbox", "--json").stdout)["events"]) == 2
    assert [c["version"] for c in json.loads(ujin("history", "price", "--json").stdout)] == [2, 1]


@pytest.mark.parametrize("number", [3, 4])
def test_a_format_keeps_its_targets_history_jobs_watchlists_and_crawl(make_site, serve, number):
    Path("all.db").write_bytes(gzip.decompress((DATA / "formats" / f"{number}.db.gz").read_bytes()))
    site = make_site(formats.HOST, port=formats.PORT)
    formats.write_files(site)
    formats.stock(site, "15.25", "three", "one", "two")
    site["/hook"] = "ok"

    assert formats.HOST in ujin("learned", "all.db").stdout
    assert "19.99 → 17.49" in ujin("diff", "shop", DB).stdout
    ujin("outbox", "--retry", DB)
    polled = sweep(DB)
    assert polled["shop"]["diff"]["summary"] == "Kettle: price 17.49 → 15.25"
    assert polled["news"]["payload"]["new_urls"] == [site("/three")]
    assert polled["tagged"]["outcome"] == "unchanged"
    prices = [hit.json()["payload"][0]["price"] for hit in site.got("/hook")]
    assert prices == [19.99, 17.49, 15.25]

    assert "resuming after 1" in ujin(*formats.crawl(site)).stderr
    assert (site.got("/docs/"), len(site.got("/docs/a"))) == ([], 1)
    assert len(json.loads(ujin("search", "tides", "--json", DB).stdout)) == 2

    service = serve("jobs-serve", DB, **formats.VARIABLES)
    [page] = (f"/jobs/{job['id']}" for job in service.get("/jobs") if job["name"] == "test")
    assert [len(service.get(f"{page}/{what}")) for what in ("runs", "events")] == [1, 1]
    service.post(f"{page}/run")
    assert "17.49" in service.get(f"{page}/changes")[0]["diff"]["summary"]
    service.post("/watchlists/jobs/1/run")
    items = {item["title"]: item["reviewed"] for item in service.get("/watchlists/items")}
    assert (sorted(items), sum(items.values())) == (["one", "three", "two"], 1)
    assert "[two]" in service.get("/watchlists/outputs/1/download")
    service.stop()

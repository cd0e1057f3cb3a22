"""What each released format stored still opens, whole."""

import json
import sqlite3
from contextlib import closing

from tests.support import DATA, sweep, ujin, write, write_targets

SINK = {"webhook": {"url": "http://127.0.0.1:9/hook"}}


def test_format_1_keeps_its_baseline_its_dedupe_memory_and_its_waiting_event():
    with closing(sqlite3.connect("targets.db")) as db:
        db.executescript((DATA / "formats" / "1.sql").read_text())
    assert "Its learned interval" in ujin("why", "price").stdout
    price = {"argv": ["cat", "price.txt"], "key": "price", "transforms": ["dedupe"]}
    write_targets({"command": price | {"sinks": [SINK]}})
    write("price.txt", "17.49\n")
    assert sweep()["price"]["diff"]["summary"] == "19.99 → 17.49"
    write("price.txt", "19.99\n")  # which dedupe saw under the old format
    assert sweep()["price"]["changed"]
    assert len(json.loads(ujin("outbox", "--json").stdout)["events"]) == 2
    assert [c["version"] for c in json.loads(ujin("history", "price", "--json").stdout)] == [2, 1]

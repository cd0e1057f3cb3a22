"""What conditions remember outlives the process, and a condition that can never hold fails."""

import csv

from tests.support import Reply, feed, job, part, read_lines, sweep, ujin, until, write_targets

SINK = {"jsonl": {"path": "out"}}


def watch(site, *transforms, kind="api", **keys):
    config = {"url": site(), "key": "it", "transforms": transforms, "sinks": [SINK]} | keys
    write_targets({kind: config})


def test_highs_and_series_outlive_restarts_and_keep(site):
    watch(site, {"when": {"field": "price", "dropped_by": "10%", "lowest_in": "90d"}}, keep=0)
    for price in (90, 100, 95, 90, 89.5):
        site["/"] = [{"name": "=Kettle", "price": price, "currency": "EUR"}]
        sweep()
    assert [event["matched"]["changed"][0]["old"] for event in read_lines("out")] == [100, 90]
    rows = list(csv.reader(ujin("history", "it", "--csv").stdout.splitlines()))
    assert rows[0] == ["time", "record", "field", "value", "currency"]
    assert [row[1:] for row in rows[1:]] == [
        ["'=Kettle", "price", value, "EUR"] for value in ("90", "100", "95", "90", "89.5")
    ]


def test_a_misspelt_field_fails_every_poll_and_loses_no_change(site):
    site["/"] = Reply({"name": "Kettle", "in_stock": False}, headers={"ETag": "1"})
    watch(site)
    sweep()
    watch(site, {"when": {"field": "instock", "equals": True}})
    for _ in range(2):
        row = sweep(code=3)["it"]
        assert (row["outcome"], "did you mean 'in_stock'" in row["error"]) == ("broken", True)
    site["/"] = {"name": "Kettle", "in_stock": False, "instock": True}
    assert sweep()["it"]["changed"]
    site["/"] = {"name": "Kettle", "in_stock": False}
    assert (sweep()["it"]["ok"], len(read_lines("out"))) == (True, 2)


def test_a_filtered_feed_rings_only_for_what_is_left(site, other):
    other["*"] = "ok"
    only = {
        "filter": {"path": "payload.new_items", "key": "title", "op": "regex", "value": "Python"}
    }
    sinks = [SINK, {"notify": {"urls": f"json://{other.url[7:]}"}}]
    watch(site, only, kind="rss", sinks=sinks, quiet_first=True)
    for site["/"] in feed("Baker"), feed("Plumber", "Baker"), feed("Python", "Roofer", "Baker"):
        sweep()
    [message] = [hit.json()["message"] for hit in other.hits]
    assert ("Python" in message, "Roofer" in message, len(read_lines("out"))) == (True, False, 2)


def test_a_piped_diff_marks_words(site):
    watch(site, kind="site")
    for site["/"] in "<p>The fee is 5 euros<p>Gone", "<p>The fee is 9 euros":
        sweep()
    assert "~ The fee is [-5-]{+9+} euros\n    - Gone" in ujin("diff", "it").stdout


def test_a_messages_link_opens_its_diff(site, other, serve, loopback):
    service = serve("jobs-serve", UJIN_PUBLIC_URL="https://ujin.test", UJIN_ALLOW_COMMANDS="1")
    other["*"], sink = "ok", part("notify", urls=f"json://{other.url[7:]}")
    service.post("/jobs?id=a%20b", job(part("site", url=site()), sink, quiet_first=True))
    for site["/"] in "<p>Fee: apple", "<p>Fee: banana", "<p>Fee: cherry":
        service.post("/jobs/a%20b/run")
    until(lambda: other.hits)
    link = other.hits[0].json()["message"].split("\n")[-2]
    page = service.get(link.removeprefix("https://ujin.test"))
    assert ("banana" in page, "cherry" in page) == (True, False)

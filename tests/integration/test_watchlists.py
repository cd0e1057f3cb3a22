"""Watchlists, and the feed reader over the same sources and items."""

import time
from pathlib import Path

import pytest
from lxml import html
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tests.integration.test_history import cli
from tests.support import Reply, feed, headlines, job, part, until
from ujin.cli import app
from ujin.errors import ConfigError, UjinError


def entry(site, name, more=""):
    return f"<title>{name}</title><link>{site('/' + name.replace(' ', '-'))}</link>{more}"


def test_from_a_feed_and_a_list_page_to_a_briefing_of_two_items(site, other, serve, loopback):
    entries = [
        entry(site, "Spring tide"),
        entry(site, "Neap tide", "<author>Ann</author>"),
        entry(site, "Sponsored", "<description>Buy it</description>"),
    ]
    site["/feed"], site["/top"], other["/"] = feed(*entries), headlines(1, 2, 3), "ok"
    site["/list"] = "".join(
        f"<li class=n><a href=/n{n}>Notice {n} &lt;b&gt;</a>" for n in range(12)
    )
    site["/Spring-tide"] = "<main><p>The whole story of the moon.</p></main>"
    service = serve("jobs-serve")

    def ask(method, path, body=None, **options):
        return service(method, f"/watchlists/{path}", body, **options)

    def source(path, kind, **keys):
        return ask(
            "POST", "sources", {"name": path[1:], "url": site(path), "source_type": kind} | keys
        )["id"]

    sources = [source("/feed", "rss"), source("/gone", "rss")]
    source("/list", "site", tags=["town"], settings={"scrape_rules": {"item_selector": ".n"}})
    source("/top", "site", tags=["town"], settings={"top_n": 2})
    source("/unused", "rss", tags=["town"], active=False)
    filters = [
        {"type": "keyword", "action": "exclude", "value": "buy"},
        {"type": "author", "action": "flag", "value": "ann"},
    ]
    spec = {
        "name": "Morning",
        "scope": {"sources": sources, "tags": ["town"]},
        "job_filters": {"filters": filters},
    }
    spec |= {"ingest_prefs": {"persist_to_media_db": True}, "sinks": [part("webhook", url=other())]}
    made = ask("POST", "jobs", spec)
    assert (made["active"], service.get(f"/jobs/{made['job_id']}")["name"]) == (True, "Morning")

    preview = ask("POST", f"jobs/{made['id']}/preview")
    assert (preview["ingested"], preview["filtered"], ask("GET", "items"), ask("GET", "runs")) == (
        14,
        1,
        [],
        [],
    )
    run = ask("POST", f"jobs/{made['id']}/run")
    assert (run == ask("GET", f"runs/{run['id']}"), run["status"], len(run["errors"])) == (
        True,
        "succeeded",
        1,
    )
    assert [
        run["stats"][f"items_{how}"] for how in ("found", "ingested", "filtered", "flagged")
    ] == [15, 14, 1, 1]
    assert service.get("/documents?q=moon")[0]["title"] == "Spring tide"
    assert len(until(lambda: other.hits)[0].json()["payload"]) == 14

    items = {item["title"]: item["id"] for item in ask("GET", f"items?run_id={run['id']}")}
    chosen = [items["Neap tide"], items["Notice 3 <b>"]]
    ask("POST", "outputs", {"run_id": run["id"]}, status=400)
    for item in chosen:
        shown = ask("PATCH", f"items/{item}", {"queued_for_briefing": True})
        assert (shown["status"], shown["reviewed"]) == ("ingested", False)
    assert sorted(item["id"] for item in ask("GET", "items?queued_for_briefing=true")) == sorted(
        chosen
    )
    for asked, render in (({"item_ids": chosen}, MarkdownIt().render), ({"format": "html"}, str)):
        output = ask("POST", "outputs", {"run_id": run["id"]} | asked)
        report = html.fromstring(render(ask("GET", f"outputs/{output['id']}/download")))
        links = {link.text_content(): link.get("href") for link in report.iter("a")}
        assert links == {"Neap tide": site("/Neap-tide"), "Notice 3 <b>": site("/n3")}

    site["/feed"] = feed(entry(site, "King tide"), *entries)
    second = ask("POST", f"jobs/{made['id']}/run")
    assert [item["title"] for item in ask("GET", f"items?run_id={second['id']}")] == ["King tide"]
    ask("POST", "outputs", {"run_id": second["id"], "item_ids": chosen}, status=400)

    # Another job has its own verdicts on the same entries, and the reader shows each once.
    picky = ask(
        "POST",
        "jobs",
        {
            "name": "Picky",
            "scope": {"sources": sources[:1]},
            "job_filters": {"filters": [filters[0] | {"action": "include"}]},
        },
    )
    ask("POST", f"jobs/{picky['id']}/run")
    assert [
        item["title"] for item in ask("GET", f"items?job_id={picky['id']}&status=ingested")
    ] == ["Sponsored"]
    cli("feeds", "mark-read", items["Sponsored"])
    assert len(cli("feeds", "entries", "--source", "feed", "--json")) == 4
    assert len(ask("GET", "items?reviewed=true")) == 2

    timed = ask(
        "PATCH", f"jobs/{made['id']}", {"schedule_expr": "0 7 * * *", "timezone": "Europe/Paris"}
    )
    assert (timed["job_filters"], timed["sinks"]) == (made["job_filters"], made["sinks"])
    assert (
        time.time()
        < service.get(f"/jobs/{made['job_id']}/why")["next_due"]
        < time.time() + 26 * 3600
    )
    assert ask("PUT", f"jobs/{made['id']}", {"active": False})["active"] is False
    for path, body in (
        ("jobs", {"name": "a", "scope": {"sources": [99]}}),
        ("jobs", {"name": "a", "schedule_expr": "daily"}),
        (
            "jobs",
            {
                "name": "a",
                "job_filters": {"filters": [{"type": "regex", "action": "flag", "value": "("}]},
            },
        ),
        ("sources", {"name": "a", "url": "file:///x", "source_type": "rss"}),
        (
            "sources",
            {
                "name": "a",
                "url": site(),
                "source_type": "site",
                "settings": {"scrape_rules": {"item": "a"}},
            },
        ),
    ):
        ask("POST", path, body, status=400)
    for path in (f"jobs/{made['id']}", f"sources/{sources[0]}"):
        ask("DELETE", path)
        ask("GET", path, status=404)
    orphan = ask("GET", f"items/{chosen[0]}")
    assert (len(ask("GET", "jobs")), orphan["source_id"], orphan["source"]) == (1, None, "feed")

    cli("feeds", "--db", "mine.db", "--remote-server", service.url, "follow", site("/feed"))
    assert "4 new" in cli("feeds", "refresh", "--db", "mine.db", f"--remote-server={service.url}")
    assert "0 new" in cli("feeds", "refresh", "--force", "--db", "mine.db")
    service.stop()


def test_a_caller_runs_the_operators_source_but_cannot_point_it_elsewhere(site, serve):
    site["/"] = feed("a")
    cli("feeds", "follow", site())
    service = serve("jobs-serve")
    service("PATCH", "/watchlists/sources/1", {"name": "Mine", "url": site()})
    assert (
        "loopback"
        in service("PATCH", "/watchlists/sources/1", {"url": site("/admin")}, status=400)["detail"]
    )
    made = service.post("/watchlists/jobs", {"name": "all"})
    assert service.post(f"/watchlists/jobs/{made['id']}/run")["stats"]["items_ingested"] == 1


def test_jobs_keep_their_own_items_and_a_bad_link_spoils_nothing(site, serve, loopback):
    site["/feed"] = feed(entry(site, "a"), "<title>b</title><link>http://[bad/</link>")
    service = serve("jobs-serve", UJIN_MAX_CRAWL_PAGES="1")
    source = {"name": "a", "url": site("/feed"), "source_type": "rss"}
    service.post("/watchlists/sources", source)
    service.post("/watchlists/sources", source, status=409)
    site["/a"] = "<p>The whole page</p><a href=/more>.</a>"
    body = {"scrape_method": "recursive", "url_input": site("/a"), "temperature": None}
    assert service.post("/api/v1/media/process-web-scraping", body)["errors"] == []
    site["/a"] = Reply(status=404)
    for _ in range(2):
        service.post("/jobs", job(part("watchlist", ingest_prefs={"persist_to_media_db": True})))
    runs = [
        service.post(f"/watchlists/jobs/{j['id']}/run") for j in service.get("/watchlists/jobs")
    ]
    assert [run["stats"]["items_ingested"] for run in runs] == [2, 2]
    assert [page["depth"] for page in service.get("/documents?q=whole")] == [0]
    service.post("/jobs", job(part("crawl", url=site(), respect_robots=False)), status=400)
    service.post("/api/v1/web-scraping/cookies/%5B", "[]", status=400)


def test_a_source_that_is_followed_again_has_its_entries_back(site):
    site["/"] = feed("a", "b")
    for step in (["follow", site()], ["refresh"], ["mark-read", "--source", 1], ["unfollow", 1]):
        cli("feeds", *step)
    cli("feeds", "follow", site())
    cli("feeds", "refresh")
    assert [item["reviewed"] for item in cli("feeds", "entries", "--json")] == [True, True]


def test_a_page_cannot_lend_the_operators_trust_to_another_host(site, other):
    site["/"] = f"<link rel=alternate type=application/rss+xml href={other()}><p>Text"
    other["/"] = feed("a")
    refusal = CliRunner().invoke(app, ["feeds", "follow", site()]).exception
    assert ("loopback" in str(refusal), other.hits) == (True, [])


def test_the_reader(site, other):
    def titles(*args):
        return [item["title"] for item in cli("feeds", *args, "--json")]

    dated = "<pubDate>0{} Jan 2025 10:00 GMT</pubDate>".format
    site["/"] = "<title>Town</title><link rel=alternate type=application/rss+xml href=/feed>"
    site["/feed"], other["/top"] = (
        feed(entry(site, "Low TIDE", dated(1)), entry(site, "Rain", dated(2))),
        headlines(1),
    )
    assert f"following 1  News  {site('/feed')}" in cli("feeds", "follow", site())
    assert "already" in cli("feeds", "follow", site("/feed"))
    with pytest.raises(UjinError, match="--site"):
        cli("feeds", "follow", other("/top"))
    cli("feeds", "follow", other("/top"), "--site", "--name", "Top")
    cli("feeds", "disable", "top")
    assert "2 new from 1 source" in cli("feeds", "refresh")
    assert (
        titles("entries"),
        titles("search", "title=tide"),
        titles("search", "source==news & rain"),
    ) == (["Rain", "Low TIDE"], ["Low TIDE"], ["Rain"])
    with pytest.raises(ConfigError, match="no field 'colour'"):
        cli("feeds", "search", "colour=red")

    site["/feed"] = feed(
        entry(site, "Fog &lt;img src=x&gt;"),
        entry(site, "Rain again", dated(2)).replace("-again", ""),
    )
    cli("feeds", "enable", "--all")
    assert "1 new from 1 source(s); 1 not due" in cli("feeds", "refresh")
    assert "1 new from 2" in cli("feeds", "refresh", "--force")
    rain = cli("feeds", "search", "rain", "--json")[0]["id"]
    cli("feeds", "bookmark", rain)
    cli("feeds", "mark-read", "--source", site("/feed"))
    site["/kept"] = "<title>Kept</title>"
    cli("feeds", "add", site("/kept"))
    cli("feeds", "add", site("/kept"))
    assert (titles("bookmarks"), len(titles("entries", "--unread"))) == (["Kept", "Rain"], 2)
    cli("feeds", "html", "out")
    assert "Fog" in (text := Path("out/source-1.html").read_text())
    assert "<img" not in text

    site["/feed"] = Reply(status=500)
    assert CliRunner().invoke(app, ["feeds", "refresh", "--force"]).exit_code == 3
    assert "HTTP 500" in cli("feeds", "sources")
    cli("feeds", "unfollow", 1)
    assert "2 dropped" in cli("feeds", "cleanup")
    cli("feeds", "unbookmark", rain)
    assert cli("feeds", "stats", "--json") == {
        "sources": 1,
        "disabled": 0,
        "failing": 0,
        "entries": 3,
        "unread": 2,
        "bookmarks": 1,
    }

"""The limits on what callers can pile up."""

from tests.support import feed, job, part, until, write
from tests.unit.test_prune import sql


def test_what_a_callers_job_keeps(site, serve, loopback):
    spec = job(part("api", url=site()), part("sqlite"))
    write("workflows/filed.yaml", spec)
    service = serve("jobs-serve", UJIN_MAX_CALLER_EVENTS="2")
    service.post("/jobs?id=stored", spec)
    for number in range(3):
        site["/"] = {"n": number}
        for name in ("filed", "stored"):
            service.post(f"/jobs/{name}/run")
    until(lambda: not service.get("/outbox"))
    kept = [
        [event["payload"]["n"] for event in service.get(f"/jobs/{name}/events")]
        for name in ("filed", "stored")
    ]
    assert kept == [[2, 1, 0], [2, 1]]

    for more, reason in (
        ({"keep": 1001}, "UJIN_MAX_CALLER_SNAPSHOTS"),
        ({"transforms": [part("dedupe", max=10**7)]}, "at most 1000000"),
    ):
        assert reason in service.post("/jobs", spec | more, status=400)["detail"]
    for number in range(14):
        service("PUT", "/jobs/stored", job(part("api", url=site(f"/{number}"))))
    versions = sql("SELECT version FROM targets WHERE key = 'stored'", db="ujin-jobs.db")
    assert sorted(versions) == [0] * 10 + [3]


def test_sources_items_and_briefings(site, serve, loopback):
    limits = {"UJIN_MAX_CALLER_SOURCES": "1", "UJIN_MAX_CALLER_ITEMS": "3"}
    service = serve("jobs-serve", UJIN_MAX_BRIEFING_BYTES="300", **limits)

    def post(path, body=None, **options):
        return service.post(f"/watchlists/{path}", body, **options)

    source = {"name": "News", "url": site(), "source_type": "rss"}
    post("sources", source)
    refusal = post("sources", source | {"url": site("/more")}, status=400)
    assert "UJIN_MAX_CALLER_SOURCES" in refusal["detail"]
    service("PATCH", "/watchlists/sources/1", {"name": "Town"})
    assert len(service.get("/watchlists/sources")) == 1

    site["/"] = feed("a", "b")
    for name in ("First", "Second"):
        post("jobs", {"name": name})
    assert post("jobs/1/run")["errors"] == []
    site["/"] = feed("a", "b", "c", "d")
    for number in (1, 2):
        assert "UJIN_MAX_CALLER_ITEMS" in post(f"jobs/{number}/run")["errors"][0]["error"]
    assert len(service.get("/watchlists/items")) == 2

    briefing = {"item_ids": [1], "title": "x" * 150}
    post("outputs", briefing)
    assert "UJIN_MAX_BRIEFING_BYTES" in post("outputs", briefing, status=400)["detail"]
    for status in (200, 404):
        service("DELETE", "/watchlists/outputs/1", status=status)
    post("outputs", briefing)

    service.stop()
    service = serve("jobs-serve")
    assert [post(f"jobs/{n}/run")["stats"]["items_ingested"] for n in (1, 2)] == [2, 4]

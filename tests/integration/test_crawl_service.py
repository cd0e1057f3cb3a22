from tests.integration.test_crawl import page
from tests.support import Reply, until

CRAWL, INGEST = "/api/v1/media/process-web-scraping", "/api/v1/media/ingest-web-content"
TASKS = "/api/v1/web-scraping"


def test_the_routes(site, other, serve):
    site["/"], site["/a"] = page("Home", "/a", "/gone", other()), page("Spring tides")
    service = serve("scrape-serve", UJIN_TRUSTED_HOSTS=site.host)
    assert service.post(f"{TASKS}/service/initialize")["running"] == []

    body = {
        "urls": [site("/a"), site()],
        "titles": ["Mine"],
        "authors": ["Ann"],
        "cookies": '{"c": "1"}',
    }
    reply = service.post(INGEST, body)
    assert [(r["title"], r["author"]) for r in reply["results"]] == [
        ("Mine", "Ann"),
        ("Home", None),
    ]
    assert (service.get("/documents"), site.hits[-1].headers["Cookie"]) == ([], None)
    assert service.get(f"{TASKS}/progress/{reply['task_id']}")["status"] == "completed"

    jar = f"{TASKS}/cookies/{site.host}"
    service.post(
        jar,
        '[{"name": "kept", "value": "hunter22"}, {"name": "old", "value": "1", "expires": 5}, {"name": "sub", "value": "2", "path": "/a"}]',
    )
    shown = service.get(jar)
    assert "hunter22" not in str(shown)
    service.post(jar, shown)
    service.post(jar, {"cookies": [{"name": "a", "value": "1", "domain": "b.test"}]}, status=400)
    body = {
        "scrape_method": "Recursive Scraping",
        "url_input": f"\r\n{site()}\r\n",
        "keywords": "sea, moon",
        "include_external": True,
    }
    reply = service.post(
        CRAWL,
        body | {"custom_cookies": [{"name": "own", "value": "3"}], "custom_headers": {"X-A": "b"}},
    )
    assert list(reply) == ["task_id", "results", "errors"]
    assert reply["results"][1] == {
        "url": site("/a"),
        "title": "Spring tides",
        "author": None,
        "date": None,
        "content": "Spring tides",
        "summary": None,
        "depth": 1,
        "parent_url": site(),
        "score": 0.5,
    }
    assert ([error["url"] for error in reply["errors"]], other.hits) == (
        [site("/gone"), other()],
        [],
    )
    cookies = [set(site.got(path)[-1].headers["Cookie"].split("; ")) for path in ("/", "/a")]
    assert cookies == [{"kept=hunter22", "own=3"}, {"kept=hunter22", "own=3", "sub=2"}]
    [hit] = service.get("/documents?q=%22spring%20tide")
    assert (hit["tags"], service.get(f"/documents/{hit['id']}")["content"]) == (
        ["sea", "moon"],
        "Spring tides",
    )

    for wrong, status, words in (
        ({"max_pages": 10_001}, 400, "UJIN_MAX_CRAWL_PAGES"),
        ({"url_input": other()}, 400, "UJIN_ALLOW_LOOPBACK_TARGETS"),
        ({"url_input": " "}, 400, "at least one URL"),
        ({"scrape_method": "url_level"}, 400, "url_level"),
        ({"blocked_domains": "a/b"}, 400, "not a host"),
        ({"custom_cookies": "[1"}, 400, "not valid JSON"),
        ({"scrape_method": "psychic"}, 422, "recursive_scraping"),
    ):
        assert words in str(service.post(CRAWL, body | wrong, status=status))
    service.get(f"{TASKS}/progress/none", status=404)
    service.get(f"/documents/{2**70}", status=404)
    service.stop()


def test_a_crawl_outlives_its_service_unless_it_is_cancelled(site, serve, loopback):
    site["/"], site["/a"], site["/never"] = (
        page("Home", "/a"),
        Reply(page("A"), delay=60),
        Reply(delay=60),
    )
    service = serve("jobs-serve", UJIN_MAX_CRAWLS="2")
    body = {"scrape_method": "recursive_scraping", "wait": False}
    kept, dropped = (
        service.post(CRAWL, body | {"url_input": url}) for url in (site(), site("/never"))
    )
    assert list(kept) == ["task_id"]
    service.post(CRAWL, body | {"url_input": site()}, status=429)
    until(lambda: site.got("/a") and site.got("/never"))
    assert service("DELETE", f"{TASKS}/progress/{dropped['task_id']}")["status"] == "cancelled"
    assert service.get(f"{TASKS}/status")["running"] == [kept["task_id"]]
    progress = f"{TASKS}/progress/{kept['task_id']}"
    assert [service.get(progress)[key] for key in ("status", "pages", "waiting")] == [
        "running",
        1,
        1,
    ]
    service.process.kill()
    site["/a"] = page("A")
    service = serve("jobs-serve")
    until(lambda: service.get(progress)["status"] == "completed")
    assert [result["title"] for result in service.get(progress)["results"]] == ["Home", "A"]
    assert (len(site.got("/")), len(site.got("/never"))) == (1, 1)
    service.stop()

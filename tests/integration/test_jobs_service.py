"""`ujin jobs-serve`, through its routes and its client."""

import json
import re
import threading
from pathlib import Path

import pytest

from tests.support import DATA, ROOT, Reply, free_port, job, part, read_lines, ujin, until, write
from ujin.jobs.client import JobsClient, ServiceError

pytestmark = pytest.mark.usefixtures("loopback")

QUICK = {"base": 0.05, "max": 0.05}


def polls(service, name):
    return service.get(f"/jobs/{name}")["polls"]


def test_the_life_of_a_job(serve, site):
    service = serve("jobs-serve")
    spec = job(part("api", url=site()), part("sqlite"))
    name = service.post("/jobs", spec | {"id": "mine", "transforms": [part("limit", count=1)]})[
        "id"
    ]
    assert re.fullmatch("[0-9a-f]{32}", name)
    path = f"/jobs/{name}"
    nothing = dict.fromkeys(["ok", "changed", "fingerprint", "ts", "status", "payload"])
    assert service.get(f"{path}/content") == {"id": name, "name": "test"} | nothing
    outcomes = []
    for site["/"] in ([1, 2], [3, "\ud800"], [3, "\ud800"], Reply(status=500)):
        outcomes.append(service.post(f"{path}/run"))
    last = outcomes[1]["fingerprint"]
    assert outcomes[2] == {"ok": True, "changed": False, "fingerprint": last, "error": None}
    assert service.get("/jobs") == [
        {
            "id": name,
            "name": "test",
            "tags": [],
            "state": "paused",
            "enabled": False,
            "schedule": "adaptive",
            "interval": service.get("/metrics")["engine"]["per_target"][name]["interval"],
            "polls": 4,
            "changes": 2,
            "circuit": "closed",
            "last_fingerprint": last,
            "last_error": "HTTP 500 Internal Server Error",
        }
    ]
    runs = service.get(f"{path}/runs")
    assert [{key: run[key] for key in outcomes[0]} for run in runs] == outcomes[::-1]
    assert runs[0]["strategy"] == "http"
    assert runs[1]["finished_at"] < runs[0]["started_at"] < runs[0]["finished_at"]
    until(lambda: len(service.get(f"{path}/events")) == 2)
    assert [event["payload"] for event in service.get(f"{path}/events")] == [[3], [1]]
    [result] = service.get(f"{path}/results?limit=1")
    assert (result["payload"], result["fingerprint"]) == ([3, "\ufffd"], last)
    content = service.get(f"{path}/content")
    assert (content["ok"], content["changed"], content["payload"]) == (True, False, [3, "\ufffd"])

    stored = service.get(path)["spec"]
    service("PUT", path, stored | {"name": "new", "source": part("api", url=site("/other"))})
    service.stop()
    service = serve("jobs-serve")
    again = service.get(path)
    assert (again["name"], again["state"]) == ("new", "paused")
    assert again["spec"]["created_at"] == stored["created_at"]
    assert service.get(f"{path}/runs") == runs
    totals = {"jobs": 1, "enabled": 0, "polls": 0, "changes": 0, "open_circuits": 0}
    assert service.get("/metrics")["totals"] == totals
    assert service("DELETE", path) == {"removed": name}
    for method, tail in [("GET", ""), ("DELETE", ""), ("GET", "/runs"), ("POST", "/run")]:
        assert name in service(method, path + tail, status=404)["detail"]


def test_bad_requests(serve, site):
    service, source = serve("jobs-serve"), part("http", url=site())
    deep = json.loads("[" * 100 + "]" * 100)
    for status, body, message in [
        (400, job(part("nope")), "unknown source kind 'nope'"),
        (400, job(part("http")), "missing required config key 'url'"),
        (400, job(source, part("csv", path="a", delimiter="ab")), "one character"),
        (400, job(source, schedule={"mode": "cron", "cron": "x"}), "five fields"),
        (400, job(source, schedule={"min": 9, "max": 1}), "longer than"),
        (400, job(source, *[part("ws")] * 1001), "at most 1000"),
        (400, job(part("site", url=site(), selectors="a " * 3000)), "nested too deeply"),
        (400, job(part("http", url="://" * 300_000)), "should start with"),
        (422, job(source, schedule={"base": 0}), "greater than 0"),
        (422, {"source": part("webhook", hmac_secret="sesame")}, "name"),
        (422, job(source, name="\ud800"), "name"),
        (422, job(part("api", url=site(), json_body=deep)), "levels deep"),
        (422, job(part("api", url=site(), json_body=float("nan"))), "finite"),
        (422, "{", "JSON"),
    ]:
        detail = str(service.post("/jobs", body, status=status)["detail"])
        assert message in detail
        assert "sesame" not in detail
    assert service.get("/jobs") == []
    service.stop()


def test_schedules_pauses_and_memory_survive_a_kill(serve, site):
    site["*"] = [1]
    service, dedupe = serve("jobs-serve"), [part("dedupe", key="id")]

    def create(path, **schedule):
        spec = job(part("api", url=site(path)), part("sqlite"), enabled=True, transforms=dedupe)
        return service.post("/jobs", spec | {"schedule": schedule})["id"]

    once, paused = create("/once", mode="once"), create("/paused", base=3600)
    yearly = create("/yearly", cron="0 0 29 2 *")
    until(lambda: service.get(f"/jobs/{once}")["state"] == "done" and polls(service, paused))
    assert service.post(f"/jobs/{paused}/pause") == {"paused": paused}
    service.process.kill()
    site["*"] = [1, 2]
    service = serve("jobs-serve")
    ticking = create("/ticking", **QUICK)
    until(lambda: polls(service, ticking) > 3)
    assert [summary["state"] for summary in service.get("/jobs")[:3]] == ["done", "paused", "idle"]
    assert [len(site.got(path)) for path in ("/once", "/paused", "/yearly")] == [1, 1, 0]
    assert service.get(f"/jobs/{yearly}")["schedule"] == "cron"
    assert service.post(f"/jobs/{paused}/resume") == {"resumed": paused}
    until(lambda: len(service.get(f"/jobs/{paused}/events")) == 2)
    assert service.get(f"/jobs/{paused}/events")[0]["payload"] == [2]


def test_files_load_in_order_and_are_followed(serve, site):
    site["*"] = "a"

    def entry(name, path):
        return {"id": name, "source": part("http", url=site(path)), "schedule": QUICK}

    write("jobs.yaml", [entry("a/b", "/file"), entry("shared", "/loses")])
    write("workflows/gone.yaml", entry("gone", "/gone"))
    write("workflows/bad.yaml", "[")
    write("plan.yaml", {"jobs": [entry("shared", "/plan"), {"id": "worse"}]})
    service = serve("jobs-serve", "jobs.yaml", UJIN_INGEST_PLAN="plan.yaml")
    health = service.get("/health")
    assert (health["service"], health["jobs"]) == ("ujin-jobs", 3)
    workflows, plan = health["workflows"], health["plan"]
    assert (workflows["dir"], workflows["loaded"]) == ("workflows", ["gone"])
    assert (plan["path"], plan["loaded"]) == ("plan.yaml", ["shared"])
    assert [fault["id"] for fault in workflows["failed"] + plan["failed"]] == ["bad", "worse"]
    service("PUT", "/jobs/a/b", job(part("http", url=site())), status=409)
    service("DELETE", "/jobs/a%2Fb", status=409)
    assert service.post("/jobs/a/b/run")["ok"]
    service.post("/jobs/a/b/pause")

    Path("workflows/gone.yaml").unlink()
    write("workflows/bad.yaml", entry("mended", "/mended"))
    until(lambda: site.got("/mended"))
    service.get("/jobs/gone", status=404)
    service.stop()
    before, service = len(site.hits), serve("jobs-serve", "jobs.yaml")
    until(lambda: len(site.got("/loses")) > 3)
    assert {hit.path for hit in site.hits[before:]} == {"/loses", "/mended"}
    assert service.get("/jobs/a/b")["state"] == "paused"
    assert "plan" not in service.get("/health")


def test_the_websocket_has_changes_and_whole_events(serve, site):
    site["/"], service = "a", serve("jobs-serve")
    name = service.post("/jobs", job(part("site", url=site()), part("ws")))["id"]
    with service.listen("/jobs/events") as socket:
        socket.send("ignored")
        fingerprint = service.post(f"/jobs/{name}/run")["fingerprint"]
        event, notice = sorted((json.loads(socket.recv(30)) for _ in "12"), key=len, reverse=True)
        service.stop()
    assert notice == {
        "event": "change",
        "job_id": name,
        "name": "test",
        "fingerprint": fingerprint,
        "ts": event["ts"],
    }
    assert (event["payload"]["text"], "event" in event) == ("a", False)


def test_an_event_whose_transform_failed_goes_out_once_that_is_mended(serve, site):
    site["/"], service = {"n": "5"}, serve("jobs-serve")

    def spec(template):
        steps = [part("template", template=template)]
        return job(part("api", url=site()), part("jsonl", path="out"), transforms=steps)

    name = service.post("/jobs", spec("{payload[n]:d}"))["id"]
    assert service.post(f"/jobs/{name}/run")["changed"]
    [parked] = service.get("/outbox")
    assert (parked["state"], parked["job_id"], parked["sink"]) == ("parked", name, "transforms")
    assert "transform 1 (template)" in parked["error"]
    assert 'ujin_outbox{state="parked"} 1.0' in service.get("/metrics?format=prometheus")
    service("PUT", f"/jobs/{name}", spec("n is {payload[n]}"))
    assert service.post("/outbox/retry") == {"retried": 1}
    until(lambda: len(read_lines("ujin-data/out")) == 2)
    notice, event = read_lines("ujin-data/out")
    assert (notice["event"], notice["error"]) == ("undelivered", parked["error"])
    assert (event["id"], event["message"]) == (parked["id"], "n is 5")
    until(lambda: service.get("/outbox") == [])


def test_a_second_process_answers_for_the_same_jobs_and_takes_over(serve, site):
    site["/"] = lambda hit: str(len(site.hits))
    first, second = serve("jobs-serve"), serve("jobs-serve")
    spec = job(part("site", url=site()), part("jsonl", path="out"), enabled=True, schedule=QUICK)
    name = second.post("/jobs", spec)["id"]
    until(lambda: polls(second, name) > 3)
    assert name not in second.process.output
    manual = second.post("/jobs", job(part("site", url=site())))["id"]
    second.post(f"/jobs/{manual}/run")
    until(lambda: first.ask("GET", f"/jobs/{manual}")[1].get("polls"))
    first.process.kill()
    second.process.wait_for(name, 3)
    second.stop()
    texts = [int(event["payload"]["text"]) for event in read_lines("ujin-data/out")]
    assert texts == sorted(set(texts))


def test_the_client(serve, site):
    site["/"], service = "a", serve("jobs-serve", UJIN_API_KEY="open-sesame")
    with JobsClient(f"{service.url}/", api_key="open-sesame") as client:
        name = client.create(spec := job(part("site", url=site()), part("sqlite")))
        assert client.run(name)["changed"]
        assert client.update(name, spec | {"name": "new"})["name"] == "new"
        assert [client.resume(name), client.pause(name)] == [{"resumed": name}, {"paused": name}]
        assert client.list()[0]["id"] == client.get(name)["spec"]["id"] == name
        assert client.runs(name)[-1]["changed"]
        assert (
            until(lambda: client.events(name))[0]["payload"] == client.results(name)[0]["payload"]
        )
        assert client.content(name)["payload"]["text"] == "a"
        assert client.health()["jobs"] == client.metrics()["totals"]["jobs"] == 1
        assert "webhook" in client.kinds()["sink"]
        assert client.reload_plugins() == {"loaded": [], "failed": []}
        assert client.delete(name) == {"removed": name}
    for url, status in ((service.url, 401), (f"http://127.0.0.1:{free_port()}", None)):
        with pytest.raises(ServiceError) as caught:
            JobsClient(url).list()
        assert caught.value.status == status


@pytest.mark.parametrize("command", ["jobs-serve", "api", "scrape-serve"])
def test_every_route_is_typed_in_the_openapi_document(serve, command):
    service = serve(command)
    paths = service.get("/openapi.json")["paths"]
    routes = {
        f"{method.upper()} {path}": paths[path][method] for path in paths for method in paths[path]
    }
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    documented = set(re.findall(r"`((?:GET|POST|PUT|PATCH|DELETE) /[^`?]*)", manual))
    pinned = re.findall(r"^route \S+ (.*)", (DATA / "surface.txt").read_text(), re.M)
    assert (routes.keys() - documented, documented - set(pinned)) == (set(), set())
    for route in routes.values():
        content = route["responses"]["200"]["content"]
        assert content.keys() & {
            "image/*",
            "application/atom+xml",
            "text/markdown",
            "text/html",
            "*/*",
        } or "$ref" in str(content["application/json"])
    assert "swagger" in service.get("/docs")


def test_a_port_that_is_taken(site):
    port = site.url.rpartition(":")[2]
    assert "already in use" in ujin("jobs-serve", "--port", port, code=1).stderr


def test_the_crossref_example_against_a_stand_in(serve, site):
    def works(*numbers):
        items = [
            {"DOI": f"10.1/{n}", "title": [f"T{n}"], "type": "journal-article"} for n in numbers
        ]
        return {"message": {"items": [*items, {"DOI": "10.1/b", "type": "book"}]}}

    site["*"] = works(1)
    service = serve("jobs-serve", ROOT / "examples/jobs.crossref.yaml", CROSSREF_URL=site.url)
    until(lambda: polls(service, "crossref"))
    site["*"] = works(2, 1)
    service.post("/jobs/crossref/run")
    service.stop()
    assert (
        Path("papers.csv").read_text() == 'DOI,title,URL\n10.1/1,"[""T1""]",\n10.1/2,"[""T2""]",\n'
    )


def test_errors_reach_sentry_without_secrets(serve, other):
    other["*"] = {}
    write("workflows/bad.yaml", "source: {kind: '${KIND}'}")
    dsn = other.url.replace("//", "//key@") + "/7"
    serve("jobs-serve", SENTRY_DSN=dsn, KIND="hunter2").stop()
    [hit] = [hit for hit in other.got("/api/7/envelope/") if b"logentry" in inflated(hit)]
    assert b"unknown source kind '${KIND}'" in inflated(hit)
    assert b"hunter2" not in inflated(hit)


def inflated(hit):
    module = {"gzip": "gzip", "br": "brotli"}[hit.headers["Content-Encoding"]]
    return __import__(module).decompress(hit.body)


def test_an_edit_of_the_source_keeps_the_order_of_events_and_ends_a_failure(serve, site):
    site["/old"], site["/new"], site["/hook"] = "old", "new", Reply(status=503)
    service, hook = serve("jobs-serve"), part("webhook", url=site("/hook"), backoff_max_secs=0.05)
    name = service.post("/jobs", job(part("site", url=site("/old")), hook, notify_failures=1))["id"]
    service.post(f"/jobs/{name}/run")
    site["/old"] = Reply(status=404)
    service.post(f"/jobs/{name}/run")
    service("PUT", f"/jobs/{name}", job(part("site", url=site("/new")), hook))
    service.post(f"/jobs/{name}/run")
    assert {row["to"] for row in service.get("/outbox")} == {site("/hook")}
    taken = []
    site["/hook"] = lambda hit: taken.append(hit.json()) or "ok"
    until(lambda: len(taken) == 4)
    order = [event.get("event") or event["payload"]["text"] for event in taken]
    assert order == ["old", "failing", "recovered", "new"]


def test_a_job_that_is_paused_while_it_waits_for_its_turn_is_not_polled(serve, site):
    turn = threading.Event()
    site["*"], service = lambda hit: turn.wait(50) and "a", serve("jobs-serve")
    specs = [job(part("http", url=site(f"/{n}")), enabled=True) for n in range(4)]
    names = [service.post("/jobs", spec | {"schedule": {"base": 1e15}})["id"] for spec in specs]
    service.post(f"/jobs/{names[2]}/pause")
    turn.set()
    until(lambda: polls(service, names[3]))
    assert sorted(hit.path for hit in site.hits) == ["/0", "/1", "/3"]

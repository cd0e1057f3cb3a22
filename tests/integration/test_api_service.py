"""`ujin api`."""

import json
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import Reply, part, sweep, ujin, until, write_targets

pytestmark = pytest.mark.usefixtures("loopback")


def test_targets_that_callers_add(serve, site):
    site["/a?b=1"], url = Reply("<b>é</b>1".encode("cp1252"), type="text/html"), site("/a?b=1")
    service, slow = serve("api"), {"base": 3600}
    with service.listen("/ws") as socket:
        assert service.post("/targets", part("site", url=url) | slow) == {"key": url}
        notice = json.loads(socket.recv(30))
    content = service.get(f"/content?key={quote(url)}")
    assert (content["body"], content["changed"], content["status"]) == ("<b>é</b>1", True, 200)
    assert notice == {"event": "change", "key": url, "fingerprint": content["fingerprint"]} | {
        "ts": pytest.approx(content["ts"], abs=5)
    }
    service.post("/targets", part("site", url=url, selectors="b") | slow)
    service.post("/targets", part("http", url=site("/gone"), key="gone") | slow)
    assert "no successful poll" in service.get("/content?key=gone", status=404)["detail"]
    service.post("/targets", part("nope"), status=400)
    for keys in ({"sinks": "ws"}, {"sinks": None, "transforms": [{"limit": {"count": 1}}]}):
        key = service.post("/targets", part("api", url=site("/a%20b?c"), **keys))["key"]
        assert service("DELETE", f"/targets/{key}") == {"removed": key}
    service.post("/targets", part("api", url=url, sinks=[{"csv": "out"}]), status=400)
    service.stop()

    service = serve("api")
    health = {"ok": True, "status": "ok", "service": "ujin-poller", "targets": 2}
    outbox = {"pending": 0, "failing": 0, "parked": 0}
    assert service.get("/health") == health | {"outbox": outbox}
    site["/a?b=1"] = "<b>é</b>2"
    assert service.post("/sweep") == {"changed": [], "targets": 2}
    site["/a?b=1"] = "<b>e</b>2"
    assert service.post("/sweep")["changed"] == [url]
    assert service("DELETE", "/targets/gone") == {"removed": "gone"}
    [row], metrics = service.get("/targets"), service.get("/metrics")
    assert (row.pop("key"), metrics["changes"], metrics["per_target"]) == (url, 2, {url: row})
    text = service.get("/metrics", headers={"Accept": "text/plain;version=0.0.4;q=0.5,*/*;q=0.1"})
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert [(s.labels, s.value) for s in families["ujin_changes"]] == [({"key": url}, 2)]
    assert service("DELETE", f"/targets/{quote(url)}") == {"removed": url}
    service("DELETE", f"/targets/{quote(url)}", status=404)


def test_a_targets_file_has_the_state_that_it_has_under_sweep(serve, site):
    first = {"command": {"argv": ["echo"], "key": "echo", "base": 3600}}
    write_targets(first)
    sweep()
    service = serve("api", "targets.yaml")
    assert service.post("/sweep") == {"changed": [], "targets": 1}
    assert service.get("/content?key=echo")["body"] == ""
    service("DELETE", "/targets/echo", status=409)
    service.post("/targets", part("http", url=site(), key="echo"), status=409)
    write_targets(first, {"http": {"url": site()}})
    until(lambda: site.hits)
    service.stop()


def test_a_bad_targets_file_exits_1():
    assert "targets file not found" in ujin("api", "nope.yaml", "--port", 0, code=1).stderr
    write_targets({"nope": {}})
    assert "unknown source kind" in ujin("api", "targets.yaml", "--port", 0, code=1).stderr

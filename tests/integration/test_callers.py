"""What a caller may ask for, and who may call."""

import json
import re
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support import Reply, job, part, ujin, until, write


def test_with_default_settings(serve, site):
    site["*"] = "internal"
    write("workflows/own.yaml", job(part("http", url=site("/own")), enabled=True))
    service = serve("jobs-serve")
    until(lambda: site.hits)  # so a connection to it is now kept alive
    by_name = site().replace(site.host, "localhost")
    for spec, message in [
        (job(part("command", argv=["touch", "ran"])), "UJIN_ALLOW_COMMANDS"),
        (job(part("http", url=site())), "UJIN_ALLOW_LOOPBACK_TARGETS"),
        (job(part("http", url=by_name)), "UJIN_ALLOW_LOOPBACK_TARGETS"),
    ]:
        assert message in service.post("/jobs", spec | {"enabled": True}, status=400)["detail"]
    service.stop()
    assert ([hit.path for hit in site.hits], Path("ran").exists()) == (["/own"], False)


def test_a_callers_job_is_checked_again_when_it_connects_and_at_a_restart(serve, site, other):
    """Names are not looked up at a restart, so here only the handler stands in the way."""
    site["*"], other["*"] = "internal", "a"
    local = site().replace(site.host, "localhost")
    write("workflows/own.yaml", job(part("http", url=local)))
    allowed = {"UJIN_ALLOW_LOOPBACK_TARGETS": "1", "UJIN_ALLOW_COMMANDS": "1"}
    service = serve("jobs-serve", **allowed)
    specs = [
        job(part("http", url=local)),
        job(part("http", url=other(), proxy=local)),
        job(part("http", url=other()), part("webhook", url=local)),
        job(part("command", argv=["true"])),
    ]
    page, proxied, hooked, command = (service.post("/jobs", spec)["id"] for spec in specs)
    service.stop()
    service = serve("jobs-serve", UJIN_TRUSTED_HOSTS=other.host)
    assert service.post("/jobs/own/run")["ok"]
    for name in (page, proxied):
        assert "loopback address" in service.post(f"/jobs/{name}/run")["error"]
    service.post(f"/jobs/{hooked}/run")
    until(lambda: "loopback address" in str(service.get("/outbox")))
    [failure] = service.get("/health")["workflows"]["failed"]
    assert (failure["id"], "UJIN_ALLOW_COMMANDS" in failure["error"]) == (command, True)
    assert service("DELETE", f"/jobs/{command}") == {"removed": command}
    assert len(site.hits) == 1


def test_no_secret_is_read_back_or_logged(serve, site):
    site["*"] = lambda hit: "a" if hit.method == "GET" else Reply(status=400)
    sinks = part("webhook", url=site("/hooks/sesame-sesame"), hmac_secret="sesame"), part("sqlite")
    write("workflows/own.yaml", job(part("http", url=site("/${TOKEN}")), *sinks))
    variables = {"UJIN_TRUSTED_HOSTS": site.host, "TOKEN": "sesame-env", "LOG_LEVEL": "debug"}
    service = serve("jobs-serve", **variables)
    headers = {"Authorization": "sesame", "X-Guess": "${TOKEN}"}
    source = part(
        "http", url=site("/?token=sesame-query"), headers=headers, cookies={"a": "sesame"}
    )
    name = service.post("/jobs", job(source, *sinks))["id"]
    replies = [service("PUT", f"/jobs/{name}", service.get(f"/jobs/{name}")["spec"])]
    for path in ("/jobs/own", f"/jobs/{name}"):
        replies.append(service.post(f"{path}/run"))
        until(lambda path=path: service.get(f"{path}/events"))
        replies += [service.get(path + tail) for tail in ("", "/runs", "/events", "/content")]
    replies += [service.get(path) for path in ("/jobs", "/health", "/metrics", "/outbox")]
    service.stop()
    assert not re.findall(".*sesame.*", json.dumps(replies, indent=1) + service.process.output)
    [hit] = site.got("/?token=sesame-query")
    assert (hit.headers["Authorization"], hit.headers["X-Guess"]) == ("sesame", "${TOKEN}")


def test_the_key(serve):
    service = serve("api", UJIN_API_KEY="clé", UJIN_ADMIN_TOKEN="admin")
    key = "clé".encode()
    for path, headers, status in [
        ("/health", {}, 200),
        ("/docs", {}, 401),
        ("/nope", {}, 401),
        ("/targets", {"X-API-Key": key, "Host": "any.test"}, 200),
        ("/targets", {"Authorization": b"bearer " + key}, 200),
        ("/targets", {"X-API-Key": "wrong", "Authorization": b"Bearer " + key}, 401),
        ("/targets", {"X-API-Key": key, "Origin": "http://any.test"}, 403),
        ("/stats", {"X-API-Key": key}, 401),
        ("/stats", {"X-API-Key": key, "Authorization": "Bearer admin"}, 404),
        ("/pool/scale", {"X-API-Key": key, "X-Admin-Token": "admin"}, 404),
    ]:
        service.get(path, headers=headers, status=status)
    assert service.get("/targets", status=401) == {"detail": "unauthorized"}
    with service.listen("/ws") as socket, pytest.raises(ConnectionClosed) as caught:
        socket.recv(30)
    assert caught.value.rcvd.code == 1008


def test_origins_hosts_and_the_size_of_a_body(serve):
    service = serve("api", UJIN_ALLOWED_HOSTS=".ours.test")
    for headers, status in [
        ({"Origin": service.url}, 200),
        ({"Origin": "https://app.ours.test"}, 200),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "ours.test"}, 200),
        ({"Host": "127.0.0.1.theirs.test"}, 403),
        ({"Host": "theirs.test", "Origin": "http://theirs.test"}, 403),
    ]:
        service.post("/sweep", headers=headers, status=status)
    with pytest.raises(InvalidStatus, match="403"), service.listen("/ws", origin="http://a.test"):
        pass
    for body in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        assert "UJIN_MAX_REQUEST_BYTES" in service.post("/targets", body, status=413)["detail"]
    service.stop()


def test_allowed_addresses_and_trusted_proxies(serve):
    service = serve("api", UJIN_ALLOWED_IPS="127.0.0.4/31", UJIN_TRUSTED_PROXY_CIDRS="127.0.0.9")
    service.get("/health")
    for source, headers, status in [
        ("127.0.0.5", {}, 200),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.5", "X-Real-IP": "127.0.0.5"}, 403),
        ("127.0.0.9", {}, 403),
        ("127.0.0.9", {"X-Real-IP": "127.0.0.5"}, 200),
        ("127.0.0.9", {"X-Forwarded-For": "127.0.0.1, 127.0.0.5, 127.0.0.9"}, 200),
        ("127.0.0.9", {"X-Forwarded-For": "127.0.0.5, 127.0.0.1"}, 403),
    ]:
        service.get("/targets", source=source, headers=headers, status=status)


def test_a_bad_list_of_addresses_is_named(monkeypatch):
    monkeypatch.setenv("UJIN_ALLOWED_IPS", "office")
    assert "'office' is not an address" in ujin("api", "--port", 0, code=1).stderr

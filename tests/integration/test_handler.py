"""The download handler, redirects and cookies, against real sites."""

import base64
import gzip
import os
import socket
import ssl
import threading

import pytest
import trustme

from tests.support import Reply, free_port, make_engine, outcomes, sweep, watch, write_targets
from ujin import HttpPollable


def redirect(location, **headers):
    return Reply(status=302, headers={"Location": location, **headers})


async def fetch(url, **config):
    engine = make_engine()
    return await engine.poll_once(engine.add(HttpPollable(url, **config)))


async def test_a_redirect_to_another_private_host_is_refused(site, other):
    site["/"], other["/"] = redirect(other()), "internal"
    result = await fetch(site())
    assert "UJIN_ALLOW_LOOPBACK_TARGETS" in result.error
    assert other.hits == []


async def test_a_kept_alive_connection_is_no_way_round_the_guard(site, other):
    site["/"], site["/name"] = redirect(other()), redirect(site().replace(site.host, "localhost"))
    other["/"] = "internal"
    async with make_engine() as engine:
        urls = other(), site(), site("/name")
        results = [await engine.poll_once(engine.add(HttpPollable(url))) for url in urls]
    assert outcomes(results) == ["changed", "error", "error"]
    assert all("loopback address" in result.error for result in results[1:])
    assert len(other.hits) == 1


async def test_credentials_stay_with_their_host(site, other, monkeypatch):
    monkeypatch.setenv("UJIN_TRUSTED_HOSTS", other.host)
    site["/"], site["/next"] = redirect("/next", **{"Set-Cookie": "set=2"}), redirect(other())
    other["/"] = "a"
    url = site().replace("//", "//me:p%40ss@")
    assert (await fetch(url, headers={"X-Api-Key": "k"}, cookies={"given": "1"})).ok
    names = "Authorization", "X-Api-Key", "Cookie"
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert [site.hits[1].headers[name] for name in names] == [login, "k", "given=1; set=2"]
    assert [other.hits[0].headers[name] for name in names] == [None] * 3
    assert other.hits[0].headers["User-Agent"].startswith("ujin/")


async def test_no_target_sees_anothers_cookies(site):
    site["*"] = Reply("a", headers={"Set-Cookie": "session=1"})
    async with make_engine() as engine:
        await engine.poll_once(engine.add(HttpPollable(site("/a"), headers={"Cookie": "x=1"})))
        await engine.poll_once(engine.add(HttpPollable(site("/b"))))
    assert [hit.headers["Cookie"] for hit in site.hits] == ["x=1", None]


async def test_only_http_is_followed(site, tmp_path):
    (tmp_path / "secret").write_text("secret")
    site["/"] = redirect((tmp_path / "secret").as_uri())
    assert (await fetch(site())).error == "HTTP 302 Found"


async def test_redirects_are_limited(site):
    site["/"] = redirect("/")
    assert "more than 10 redirects (UJIN_MAX_REDIRECTS" in (await fetch(site())).error
    assert len(site.hits) == 11


@pytest.mark.parametrize(
    "reply",
    [
        Reply("a" * 5001),
        Reply("a" * 5001, headers={"Content-Length": None, "Connection": "close"}),
        Reply(gzip.compress(b"a" * 999_999), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["declared", "streamed", "compressed"],
)
async def test_responses_are_limited(site, monkeypatch, reply):
    monkeypatch.setenv("UJIN_MAX_RESPONSE_BYTES", "5000")
    fitting = Reply(gzip.compress(b"a" * 5000), headers={"Content-Encoding": "gzip"})
    refused, taken = await watch(site, HttpPollable(site()), reply, fitting)
    assert "over 5000 bytes (UJIN_MAX_RESPONSE_BYTES" in refused.error
    assert taken.payload["body"] == "a" * 5000


async def test_the_denylist_binds_the_operator_too(site, monkeypatch):
    monkeypatch.setenv("EGRESS_DENYLIST", "127.0.0.0/8")
    assert "EGRESS_DENYLIST" in (await fetch(site())).error
    assert site.hits == []


async def test_network_failures_name_their_cause(site):
    port = free_port()
    refused = await fetch(f"http://127.0.0.1:{port}/?token=hush")
    assert refused.error == f"cannot connect to 127.0.0.1:{port}: Connection refused"
    site["/"] = Reply(delay=60)
    assert (await fetch(site(), timeout_secs=0.1)).error == "127.0.0.1 timed out after 0.1 s"
    assert "TLS handshake" in (await fetch(site().replace("http", "https"))).error


async def test_a_reply_that_is_not_http():
    def babble():
        connection, _ = server.accept()
        with connection:
            connection.recv(4096)
            connection.sendall(b"SSH-2.0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=babble, daemon=True).start()
        result = await fetch(f"http://127.0.0.1:{server.getsockname()[1]}/?token=hush")
    assert "invalid reply" in result.error
    assert "hush" not in result.error


def test_certificates_are_verified(make_site, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    site = make_site(tls=context)
    site["/"] = "a"
    lax = {"url": site(), "key": "lax", "verify_tls": False}
    write_targets({"http": lax}, {"http": {"url": site(), "key": "strict"}})
    rows = sweep(code=3)
    assert rows["lax"]["ok"]
    assert "certificate" in rows["strict"]["error"]
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("ca.pem"))  # noqa: PTH100
    assert sweep()["strict"]["ok"]


async def test_a_url_is_sent_as_written(site):
    site["*"] = "a"
    await fetch(site("/a%2Fb/é?sig=a%2Bb%3D&x=%7E#part"))
    assert site.hits[0].path == "/a%2Fb/%C3%A9?sig=a%2Bb%3D&x=%7E"


async def test_a_proxy_is_used_and_is_no_way_round_the_guard(site, other, make_site, monkeypatch):
    proxy = make_site("127.0.0.3")
    proxy[site("/ok")], proxy[site("/away")] = "a", redirect(other())
    address = proxy.url.replace("//", "//me:pw@")
    assert (await fetch(site("/ok"), proxy=address)).ok
    assert proxy.hits[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="
    assert "loopback address" in (await fetch(site("/away"), proxy=address)).error
    monkeypatch.setenv("PROXY_ALLOWLIST", "127.0.0.9")
    assert "PROXY_ALLOWLIST" in (await fetch(site("/ok"), proxy=address)).error
    assert (len(proxy.hits), site.hits) == (2, [])


async def test_a_proxy_needs_no_scheme(site, other):
    other[site()] = "a"
    assert (await fetch(site(), proxy=other.url.removeprefix("http://"))).payload["body"] == "a"


async def test_a_redirect_to_another_host_takes_no_referer_along(site, other, monkeypatch):
    monkeypatch.setenv("UJIN_ALLOW_LOOPBACK_TARGETS", "1")
    site["/"], other["/"] = redirect(other()), "a"
    assert (await fetch(site(), headers={"Referer": site("/?token=1")})).ok
    assert other.hits[0].headers["Referer"] is None

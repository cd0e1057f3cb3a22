"""Page properties, through the service, the client and the command."""

import hashlib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from lxml import html

from tests.support import Reply, free_port, ujin, until, write
from tests.unit.test_properties import FORMS, TITLE
from ujin.client import RemoteServer, ServiceError


def test_the_routes_the_client_and_the_command(site, other, serve, loopback):
    text = (
        FORMS["html"]
        + "<link rel=canonical href=/c><link rel=alternate type=application/rss+xml href=/rss></head><p>Texte</p>"
    )
    site["*"] = Reply(
        text.encode("cp1252"), type="text/html; charset=windows-1252", headers={"x-lower": "1"}
    )
    site["/slow"], site["/shared"] = Reply("a", delay=5), Reply("<p>a</p>", delay=1)
    site["/gone"], site["/zip"] = (
        Reply("<p>No</p>", 404),
        Reply(b"PK\3\4\0\0", type="application/zip"),
    )
    site["/large"], site["/js"] = "a" * 6000, "<p id=a></p><script>a.innerText = 6 * 7</script>"
    rules = write("rules.yaml", {"hosts": {other.host: {"cookies": {"sid": "operator"}}}})
    site["/hop"], other["/"] = (
        Reply(status=302, headers={"Location": other()}),
        Reply("a", headers={"Set-Cookie": "sid=next"}),
    )
    service = serve(
        "scrape-serve", "-l", 12, PER_HOST_CONFIG_PATH=rules, UJIN_MAX_RESPONSE_BYTES="5000"
    )
    remote, url = RemoteServer(service.url), site("/?utm_source=<b>")

    def get(url, **query):
        return {section["name"]: section["data"] for section in remote.get_getj(url=url, **query)}

    first = get(url)
    assert list(first) == ["Properties", "Contents", "Options", "Response", "Headers", "Entries"]
    assert (first["Contents"], first["Headers"]["X-Lower"]) == ({"Contents": text}, "1")
    assert first["Response"]["hash"] == b64encode(hashlib.md5(text.encode()).digest()).decode()
    assert remote.get_linkj(url) == {
        "link": site(),
        "link_request": url,
        "link_canonical": site("/c"),
    }
    assert remote.get_feedsj(url) == {"feeds": [site("/rss")]}
    assert (remote.get_findj(url), len(site.hits)) == (remote.get_findj(index=1), 1)
    get(url, force=True)
    data = '{"name": "CurlCffiCrawler", "settings": {"timeout_s": 7, "script": "ignored"}}'
    assert get(url, crawler_data=data)["Options"]["settings"]["timeout_s"] == 7
    assert ["Chrome" in hit.headers["User-Agent"] for hit in site.hits] == [False, False, True]
    assert "&lt;b&gt;" in service.get("/history")

    with ThreadPoolExecutor() as pool:
        shared = [pool.submit(get, site("/shared")) for _ in range(3)]
        until(lambda: "/shared" in service.get("/queue"))
    assert (
        {one.result()["Response"]["status_code"] for one in shared},
        len(site.got("/shared")),
    ) == ({200}, 1)
    assert ">42<" in get(site("/js"), name="PlaywrightScript", delay_s=0.1)["Contents"]["Contents"]

    assert service.ask("GET", "/proxy?" + urlencode({"url": site("/gone")})) == (404, "<p>No</p>")
    failing = {site("/gone"): 404, site("/zip"): 613, site("/large"): 612, site("/slow"): 604}
    failing[f"http://127.0.0.4:{free_port()}/"] = 603
    for address, status in failing.items():
        facts = get(address, name="RequestsCrawler", timeout_s=0.5)["Response"]
        assert (facts["status_code"], facts["is_valid"], len(facts["errors"])) == (status, False, 1)
    assert [past["id"] for past in remote.get_historyj()] == list(range(11, 0, -1))

    for path, error in {"/getj": "No url provided", "/findj?url=a": "No properties found"}.items():
        assert service.get(path, status=400) == {"success": False, "error": error}
    assert get(site("/hop"))["Headers"]["Set-Cookie"] == "***"
    with pytest.raises(ServiceError, match="did you mean 'HttpxCrawler'"):
        get(url, name="httpxcrawler")
    assert service.get("/info") == remote.get_infoj()
    for path in ("/", "/get", "/find", "/info?format=html"):
        assert html.fromstring(service.get(path)).xpath("//form | //table")
    assert set(remote.get_socialj(url).values()) == {None}
    there = ujin("page", site(), "--remote-server", service.url, "-v").stdout
    assert (f"title: {TITLE}" in there, "<p>Texte" in there) == (True, True)
    assert "status_code: 404" in ujin("page", site("/gone"), code=3).stdout
    service.stop()

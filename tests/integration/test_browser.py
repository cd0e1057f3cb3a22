"""Real Chromium under both engines: recipes, credentials, and the egress guard.

The tests share one crawler and its warm browsers. They also pin what is taken from
scrapy-playwright's private API.
"""

import socket
import ssl
from pathlib import Path

import pytest
import pytest_asyncio
import trustme
from PIL import Image
from scrapy import Request

from tests.pages import INFINITE, LOAD_MORE, add_login, add_rows, shell
from tests.support import Reply, free_port
from ujin import BrowserPollable, register
from ujin.config.environment import Options
from ujin.errors import PollError
from ujin.handlers.base import ConnectionPlan
from ujin.handlers.context import FETCH_CONTEXT
from ujin.handlers.guard import EgressGuard, EgressRefused
from ujin.handlers.proxy import CheckingProxy
from ujin.registry import ACTIONS
from ujin.session import current_session, embedded
from ujin.session.resources import Resources

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def session(tmp_path_factory):
    options = Options(data_dir=tmp_path_factory.mktemp("data"), max_response_bytes=1_000_000)
    async with embedded(Resources.learning(":memory:", options)) as running:
        yield running


@pytest.fixture(params=["playwright", pytest.param("selenium", marks=pytest.mark.slow)])
def engine(request):
    return request.param


@pytest.fixture
def render(session, engine):
    async def download(url, *actions, verify_tls=True, meta=None, **request):
        visit = session.new_context("127.0.0.1", "localhost", verify_tls=verify_tls)
        meta = {
            "render": {"backend": engine, "actions": actions},
            FETCH_CONTEXT: visit,
            **(meta or {}),
        }
        response = await session.download(Request(url, meta=meta, **request))
        return response, response.meta["rendered"].log

    return download


@pytest.fixture
def poll(session, engine):
    async def once(url, prev=None, **config):
        token = current_session.set(session)
        try:
            return await BrowserPollable(url, engine=engine, **config).poll(prev)
        finally:
            current_session.reset(token)

    return once


def step(action, **keys):
    return {"action": action, **keys}


def redirect(location):
    return Reply(status=302, headers={"Location": location})


@pytest.mark.slow
async def test_load_more_harvests_all_500_items_from_under_a_banner(poll, site):
    add_rows(site)
    site["/"] = LOAD_MORE + "<div style='position: fixed; inset: 0'>We use cookies</div>"
    result = await poll(
        site(), actions=[step("load_more", button="#b", results="li", settle_ms=200)]
    )
    assert result.payload == [{"url": site(f"/item/{n}"), "text": f"Item {n}"} for n in range(500)]


async def test_why_the_loops_stop(render, site):
    add_rows(site, pages=4)
    site["/"], more = LOAD_MORE, step("load_more", button="#b", results="li", settle_ms=150)
    actions = [
        more | {"max_clicks": 2},
        more | {"timeout_ms": 1},
        more,
        step("eval_js", script="b.disabled = true"),
        more,
        step("eval_js", script="() => b.remove()"),
        more,
    ]
    _, log = await render(site(), *actions)
    loops = [(entry["stopped"], entry["final_count"]) for entry in log if "stopped" in entry]
    assert [stopped for stopped, _ in loops] == [
        "max_clicks",
        "timeout",
        "stable",
        "disabled",
        "button_gone",
    ]
    assert (log[0]["iterations"], loops[0][1], loops[-1][1]) == (2, 150, 200)


async def test_infinite_scroll(render, site):
    add_rows(site, pages=5)
    site["/"], scroll = INFINITE, step("scroll_to_bottom", results="li", settle_ms=200)
    response, log = await render(site(), step("scroll"), scroll | {"max_scrolls": 1}, scroll)
    assert [entry.get("stopped") for entry in log] == [None, "max_scrolls", "stable"]
    assert len(response.css("li")) == log[-1]["final_count"] == 250


async def test_a_logins_cookies_last_for_that_target_alone(poll, site):
    login = add_login(site)
    url = site().replace("127.0.0.1", "localhost")
    peek = step("eval_js", script="document.body.append(document.cookie)")
    first = await poll(url, actions=[*login, peek], extract="raw")
    second = await poll(url, first, actions=[*login, peek], extract="raw")
    assert (first.status, "Orders" in first.payload, second.outcome) == (200, True, "unchanged")
    assert (len(site.got("/login")), "s3cret" in second.payload) == (1, False)
    assert (await poll(url)).outcome == "blocked"


async def test_a_step_that_fails_is_logged_and_the_recipe_carries_on(render, site, monkeypatch):
    monkeypatch.setattr(ACTIONS, "plugins", {})

    @register.action("count")
    def count(config, context):
        async def handler(page, selector):
            assert page is context.page
            await page.scroll_into_view(selector)
            facts = [
                await page.exists("q"),
                await page.is_enabled(selector),
                await page.final_url(),
            ]
            return {
                "rows": await page.harvest(selector),
                "facts": facts,
                "html": await page.content(),
            }

        return handler

    site["/"] = "<script>alert(1)</script><a href=/two>Two</a>"
    site["/two"] = shell("<h1><a href=/x> X  y </a></h1>")
    response, log = await render(
        site(),
        step("clik"),
        step("click"),
        step("click", selector="q", timeout_ms=50),
        step("click", selector="a["),
        step("eval_js", script="throw new Error('no')"),
        step("goto", url="file:///etc/hostname"),
        step("click", selector="a"),
        step("wait_for_selector", selector="h1"),
        step("wait_ms", ms=50),
        step("count", selector="h1"),
        step("eval_js", script="const n = await 6; return n * 7"),
        step("screenshot", name="../a b"),
    )
    reasons = [
        "did you mean 'click'",
        "key 'selector'",
        "within 50 ms",
        "",
        "Error: no",
        "only http",
    ]
    assert [entry["ok"] for entry in log] == [False] * 6 + [True] * 6
    assert all(reason in entry["error"] for reason, entry in zip(reasons, log, strict=False))
    waited, counted, computed, shot = log[-4:]
    assert (waited["elapsed_ms"] >= 50, computed["result"], response.url) == (
        True,
        42,
        site("/two"),
    )
    assert counted["rows"] == [{"text": "X y", "href": site("/x")}]
    assert (counted["facts"], "<h1>" in counted["html"]) == ([False, True, site("/two")], True)
    assert (Path(shot["path"]).name, Image.open(shot["path"]).size) == ("_a_b.png", (1440, 756))


async def test_a_page_is_read_when_its_timers_and_its_data_have_come(poll, site):
    late = "setTimeout(async () => app.innerHTML = await (await fetch('/slow')).text(), 400)"
    site["/"] = Reply(
        f"<div id=app></div><script>{late}</script>".encode(), type="text/html; charset=cp1252"
    )
    site["/slow"] = Reply("<p>Café ✓ <a href=#/b>b</a></p>", delay=2)
    result = await poll(site(), extract="raw", results_selector="p")
    assert result.payload == [{"text": "Café ✓ b", "href": site("/#/b")}]


async def test_credentials_go_to_their_own_origin_alone(render, site, make_site):
    elsewhere = make_site()
    site["/"] = f"<script>fetch('/api')</script><img src=/away><img src={elsewhere('/direct')}>"
    site["/away"] = redirect(elsewhere("/led"))
    await render(site(), headers={"X-Api-Key": "k", "User-Agent": "mine"}, cookies={"id": "1"})
    sent = {hit.path: hit.headers for hit in site.hits + elsewhere.hits}
    assert [sent[path]["X-Api-Key"] for path in ("/", "/api", "/direct", "/led")] == [
        "k",
        "k",
        None,
        None,
    ]
    assert (sent["/"]["Cookie"], sent["/api"]["User-Agent"]) == ("id=1", "mine")


async def test_a_page_cannot_reach_a_refused_server(render, site, monkeypatch):
    hosts, check = set(), EgressGuard.check_name
    monkeypatch.setattr(
        EgressGuard, "check_name", lambda g, h, **k: hosts.add(h) or check(g, h, **k)
    )
    with (
        socket.create_server(("127.0.0.2", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        place = f"127.0.0.2:{tcp.getsockname()[1]}"
        site["/hop"] = redirect(f"http://{place}/")
        site["/worker.js"] = Reply(f"fetch('http://{place}/')", type="text/javascript")
        site[
            "/"
        ] = f"""<link rel=preconnect href=http://{place}><img src=http://{place}/i><img src=/hop>
        <form><input name=email><input name=a><input name=b><input type=password></form>
        <iframe src=http://{place}/f></iframe><script>
        fetch("https://{place}/"); new WebSocket("ws://{place}/"); new Worker("/worker.js");
        navigator.serviceWorker.register("/worker.js"); navigator.sendBeacon("http://{place}/");
        const peer = new RTCPeerConnection({{iceServers: [{{urls: ["stun:{place}"]}},
          {{urls: ["turn:{place}?transport=tcp"], username: "a", credential: "b"}}]}});
        peer.createDataChannel("a"); peer.setLocalDescription();
        document.write("all" + " tried")</script>"""
        response, _ = await render(site(), step("wait_ms", ms=700))
        assert ("all tried" in response.text, len(site.got("/worker.js"))) == (True, 2)
        site["/script"] = f"<script>location = 'http://{place}/'</script>"
        for path in ("/hop", "/script"):
            with pytest.raises(EgressRefused, match="UJIN_ALLOW_LOOPBACK_TARGETS"):
                await render(site(path))
        for listener, take in ((tcp, tcp.accept), (udp, lambda: udp.recv(1))):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                take()
    assert hosts == {"127.0.0.1", "127.0.0.2"}  # and so none of Chromium's own calls


async def test_how_a_page_fails(render, poll, site):
    site["/empty"], site["/huge"] = Reply(status=500), "x" * 2_000_000
    site["/grows"] = "<body><script>document.body.dataset.a = 'x'.repeat(2e6)</script>"
    site["/file"] = Reply(b"\0", type="application/zip")
    site["/cut"] = Reply(iter([b"<p>half"]), headers={"Content-Length": 99})
    site["/slow"] = Reply(delay=30)
    for url, message in [
        (site("/gone"), "HTTP 404"),
        (site("/empty"), "HTTP 500"),
        (site("/huge"), "UJIN_MAX_RESPONSE_BYTES"),
        (site("/grows"), "UJIN_MAX_RESPONSE_BYTES"),
        (site("/cut"), "could not load it"),
        (site("/file"), "a download"),
        (f"http://127.0.0.1:{free_port()}/", "Connection refused"),
    ]:
        assert message in (await poll(url)).error
    assert "127.0.0.1 timed out after 2 s" in (await poll(site("/slow"), timeout_secs=2)).error
    with pytest.raises(PollError, match="only a GET"):
        await render(site(), method="POST")


async def test_https_and_a_proxy_of_the_users(render, make_site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    secure, proxy = make_site(tls=context), make_site()
    secure["/"], proxy["*"] = shell("secure"), shell("proxied")
    with pytest.raises(PollError, match="verify_tls: false"):
        await render(secure())
    response, _ = await render(secure(), verify_tls=False)
    assert response.css("#app::text").get() == "secure"
    url = f"http://127.0.0.1:{free_port()}/a?b"
    response, _ = await render(url, meta={"proxy": proxy.url.replace("//", "//me:pw@")})
    assert response.css("#app::text").get() == "proxied"
    assert (proxy.hits[0].path, proxy.hits[0].headers["Proxy-Authorization"]) == (
        url,
        "Basic bWU6cHc=",
    )
    # A second checking proxy has all that it takes to be the user's: tunnels, and a password.
    course = ConnectionPlan(None, None, None, [], True, 0)
    async with CheckingProxy(EgressGuard(Options()), ["127.0.0.1"], course, "127.0.0.1") as theirs:
        with pytest.raises(PollError, match="the proxy answered HTTP 407"):
            await render(secure(), verify_tls=False, meta={"proxy": theirs.url})
        address = theirs.url.replace("//", f"//ujin:{theirs.password}@")
        response, _ = await render(secure(), verify_tls=False, meta={"proxy": address})
    assert response.css("#app::text").get() == "secure"


@pytest.mark.slow
async def test_a_slow_reply_is_waited_for_and_a_failed_one_is_no_change(poll, site):
    add_rows(site, pages=3)
    site["/"], site["/count"] = f"{LOAD_MORE}<script>fetch('/count')</script>", Reply(status=500)
    site.pages["/rows?1"].delay = 0.7
    more = [step("load_more", button="#b", results="li", settle_ms=100)]
    first = await poll(site(), actions=more)
    assert len(first.payload) == 150
    site["/rows?1"] = Reply(status=503)
    cut = await poll(site(), first, actions=more)
    assert (cut.outcome, cut.error.endswith("its request for /rows failed")) == ("error", True)
    site["/rows?1"] = [7]  # the counter is still dead, as it was for the baseline
    assert (await poll(site(), first, actions=more)).changed


async def test_forms_and_scripts_do_the_same_under_both_engines(render, site):
    site[
        "/"
    ] = """<form name=URL onchange="p.append(event.target.value + ' ')" onsubmit="p.append('sent'); return false">
    <select><option>One<option value=2>Two</select><input type=date><input id=t></form><p id=p></p>"""
    response, log = await render(
        site(),
        step("goto", url=f"http://127.0.0.1:{free_port()}/"),
        step("fill", selector="select", value="Three"),
        step("eval_js", script="window.n = (window.n ?? 0) + 1; JSON.parse('x')"),
        step("fill", selector="select", value="Two"),
        step("fill", selector="[type=date]", value="2026-03-04"),
        step("eval_js", script="p.onclick = () => n++"),
        step("eval_js", script="'x'.repeat(1e7)"),
        step("eval_js", script="async function () { return [n] }"),
        step("eval_js", script="document.forms[0].append(document.createElement('button'))"),
        step("press", selector="#t", key="enter"),
    )
    assert [entry["ok"] for entry in log] == [False] * 3 + [True] * 7
    assert [entry["result"] for entry in log[5:8]] == [None, None, [1]]
    assert (response.url, "".join(response.css("p::text").getall())) == (
        site(),
        "2 2026-03-04 sent",
    )

"""The obscura handler: on a stand-in, and on the real binary too when OBSCURA_BIN names it."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.pages import shell
from tests.support import ROOT, Reply, outcomes, ujin, watch, write
from ujin import SitePollable
from ujin.cli.renderers import OBSCURA_PACKAGE
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers import guard
from ujin.handlers.obscura_version import OLDEST, find_fault
from ujin.handlers.render import find_obscura
from ujin.scrape import ScrapeError
from ujin.scrape.source import ScrapePollable

REAL = os.environ.get("OBSCURA_BIN")


def program(path, script):
    Path(write(path, f"#!/bin/sh\n{script}\n")).chmod(0o755)
    return str(Path(path).absolute())


def fake(script, version="obscura 0.2.0"):
    return program("obscura", f'[ "$1" = --version ] && echo "{version}" && exit\n{script}')


@pytest.fixture(params=["stand-in", *(["real"] if REAL else [])])
def obscura(request, monkeypatch):
    command = shlex.join([sys.executable, "-IS", str(ROOT / "tests" / "fake_obscura.py")])
    path = REAL if request.param == "real" else program("obscura", f'exec {command} "$@"')
    monkeypatch.setenv("OBSCURA_BIN", path)


async def test_it_comes_before_chromium_in_the_chain(obscura, scraper, site):
    site["/old"], site["/"] = Reply(status=301, headers={"Location": "/"}), shell()
    result = await (await scraper(browser_enabled=True, user_agent="mine")).scrape(site("/old"))
    assert (result.strategy_used, result.used_renderer, len(result.links)) == ("obscura", True, 6)
    assert (result.final_url, site.hits[-1].headers["User-Agent"]) == (site(), "mine")


async def test_a_poll_does_not_take_an_error_page_for_a_change(obscura, site):
    pages = (
        shell("<h1>One</h1>"),
        Reply("<h1>Oops</h1>", 500),
        Reply("<h1>No</h1>", 403),
        shell("<h1>Two</h1>"),
    )
    results = await watch(site, SitePollable(site(), ["h1"], render=True), *pages)
    assert outcomes(results) == ["changed", "error", "blocked", "changed"]
    assert results[-1].diff["summary"] == "One → Two"


async def test_it_rescues_a_blocked_page_only_if_it_gets_another(obscura, scraper, site):
    service, no = await scraper(), Reply("<p>Denied, reference 1", 403)
    site["/"] = no
    with pytest.raises(ScrapeError, match="HTTP 403"):
        await service.scrape(site(), mode="article")
    site["/open"] = lambda _: shell() if len(site.got("/open")) == 2 else no
    assert len((await service.scrape(site("/open"))).links) == 6


@pytest.mark.parametrize(("render", "used"), [(True, "obscura"), ("false", "http")])
async def test_render_on_the_scrape_kind_may_be_true_or_false(obscura, site, render, used):
    source = ScrapePollable.from_config({"url": site(), "mode": "html", "render": render})
    [result] = await watch(site, source, shell())
    assert result.payload["strategy_used"] == used


async def test_it_goes_through_the_guard(obscura, scraper, site, other):
    site["/"] = Reply(status=302, headers={"Location": other()})
    with pytest.raises(ScrapeError, match="UJIN_ALLOW_LOOPBACK_TARGETS"):
        await (await scraper()).scrape(site(), render="obscura")
    assert other.hits == []


async def test_what_it_cannot_do_goes_to_chromium(obscura, scraper, site):
    site["/"] = shell()
    service = await scraper({site.host: {"cookies": {"id": "1"}}}, browser_enabled=True)
    assert (await service.scrape(site())).strategy_used == "browser"
    assert [hit.headers["Cookie"] for hit in site.got("/")] == ["id=1", "id=1"]
    with pytest.raises(ConfigError, match="actions need the browser"):
        await service.scrape(site(), render="obscura", actions=[{"action": "scroll"}])


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo starting >&2; echo 'no such flag' >&2; exit 2", "obscura failed: no such flag"),
        ("exit 124", "timed out"),
        ("echo '<html>'", "printed no page"),
        ("exec yes", "UJIN_MAX_RESPONSE_BYTES"),
        ("echo $$ > pid; exec sleep 60", "timed out after 0.1 s"),
    ],
)
async def test_a_binary_that_fails(scraper, site, monkeypatch, script, message):
    monkeypatch.setenv("OBSCURA_BIN", fake(script))
    monkeypatch.setenv("UJIN_MAX_RESPONSE_BYTES", "10000")
    with pytest.raises(ScrapeError, match=message):
        await (await scraper(fetch_timeout_secs=0.1)).scrape(site(), render="obscura")
    if "pid" in script:
        with pytest.raises(ProcessLookupError):
            os.kill(int(Path("pid").read_text()), 0)


def test_obscura_build(monkeypatch):
    monkeypatch.delenv("OBSCURA_BIN")
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assert "github.com/h4ckf0r0day/obscura/releases" in ujin("obscura-build", code=1).stderr
    program("bin/conda", "exit 3")
    assert "did not install obscura (exit code 3)" in ujin("obscura-build", code=1).stderr
    install = 'PATH=/bin:/usr/bin; echo "$@"; mkdir -p "$4/bin"; cp obscura "$4/bin/obscura"'
    program("bin/micromamba", install)
    fake("", "obscura 0.1.6")
    assert "needs 0.1.7 or later" in ujin("obscura-build", code=1).stderr
    fake("")
    assert (
        f"--override-channels --channel conda-forge {OBSCURA_PACKAGE}"
        in ujin("obscura-build").stdout
    )
    assert find_obscura(Options.load()) == str(Path("ujin-data/obscura/bin/obscura").absolute())
    assert (ROOT / "obscura" / "pin.txt").read_text().strip() == OBSCURA_PACKAGE
    assert f">={OLDEST}," in OBSCURA_PACKAGE


@pytest.mark.parametrize(
    ("version", "fault"),
    [
        ("obscura 0.1.7", None),
        ("obscura 0.1.10", None),
        ("obscura 0.2.0-dev+1a2b3c4", None),
        ("obscura 0.1.6", "is obscura 0.1.6"),
        ("another 3.0.0", "does not tell its version"),
    ],
)
def test_versions(version, fault):
    found = find_fault(fake("", version))
    assert fault in found if fault else found is None


def test_a_build_that_does_not_know_its_release_has_the_version_of_its_package():
    path = program("env/bin/obscura", "echo obscura 0.1.0")
    assert "is obscura 0.1.0" in find_fault(path)
    write("env/conda-meta/obscura-0.2.7-h1a2b3c4_0.json", {})
    assert find_fault(path) is None


async def test_an_old_one_is_asked_once_and_chromium_renders(scraper, site, monkeypatch):
    monkeypatch.setenv("OBSCURA_BIN", program("obscura", 'echo "$@" >> runs; echo obscura 0.1.4'))
    site["/"], service = shell(), await scraper(browser_enabled=True)
    for render in ("auto", "obscura"):
        assert (await service.scrape(site(), render=render)).strategy_used == "browser"
    assert Path("runs").read_text() == "--version\n"


def test_a_callers_page_never_goes_to_it(serve, site, loopback):
    site["/"], asked = shell(), {"url": site(), "render": "obscura"}
    service = serve("scrape-serve", OBSCURA_BIN=fake("touch ran"))
    assert service.get("/health")["obscura_available"]
    for render in ("auto", "obscura"):
        assert service.post("/scrape", asked | {"render": render})["strategy_used"] == "browser"
    service.stop()
    service = serve("scrape-serve", OBSCURA_BIN=fake("touch ran", "old"), UJIN_BROWSER_ENABLED="0")
    assert not service.get("/health")["obscura_available"]
    assert "no caller's page" in service.post("/scrape", asked, status=400)["detail"]
    assert not Path("ran").exists()


@pytest.mark.parametrize("is_public", [True, False])
async def test_its_own_guard_is_off_only_for_a_private_page(scraper, site, monkeypatch, is_public):
    monkeypatch.setattr(guard, "is_public", lambda _: is_public)
    monkeypatch.setenv("OBSCURA_ALLOW_PRIVATE_NETWORK", "1")
    monkeypatch.setenv("OBSCURA_BIN", fake('echo "$@ [$OBSCURA_ALLOW_PRIVATE_NETWORK]" > argv'))
    with pytest.raises(ScrapeError, match="printed no page"):
        await (await scraper()).scrape(site(), render="obscura")
    argv = Path("argv").read_text().split()
    assert ("--allow-private-network" in argv, argv[-1]) == (not is_public, "[]")


async def test_chromium_comes_first_where_a_list_must_hold(obscura, scraper, site, monkeypatch):
    monkeypatch.setenv("EGRESS_DENYLIST", "127.0.0.2")
    site["/"] = shell()
    assert (await (await scraper(browser_enabled=True)).scrape(site())).strategy_used == "browser"

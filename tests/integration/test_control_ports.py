"""Callers are kept from the control ports of Selenium, and from an engine that opens them."""

import pytest
import requests
from scrapy import Request

from tests.support import Reply
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.handlers.context import FETCH_CONTEXT
from ujin.handlers.guard import EgressGuard, EgressRefused, control_port
from ujin.handlers.renderer import RenderDownloadHandler
from ujin.registry import SOURCES
from ujin.session import embedded
from ujin.session.resources import Resources


@pytest.mark.parametrize(
    ("settings", "variable"),
    [
        ({}, None),
        ({"UJIN_ALLOW_LOOPBACK_TARGETS": "1"}, "UJIN_ALLOW_LOOPBACK_TARGETS=1"),
        ({"UJIN_BLOCK_PRIVATE_NETWORKS": "0"}, "UJIN_BLOCK_PRIVATE_NETWORKS=0"),
        ({"UJIN_TRUSTED_HOSTS": "10.0.0.0/8,127.0.0.2"}, None),
        *(
            ({"UJIN_TRUSTED_HOSTS": host}, "UJIN_TRUSTED_HOSTS")
            for host in ("127.0.0.0/8", "::1", "0.0.0.0", "localhost", "*.corp.test")
        ),
    ],
)
def test_which_settings_open_loopback(settings, variable):
    assert EgressGuard(Options.load(settings)).opening_to_loopback() == variable


def test_a_service_whose_default_engine_is_selenium_refuses_callers(site, serve, loopback):
    site["/"] = "<p>Hello"
    service = serve("scrape-serve", UJIN_BROWSER_ENGINE="selenium")
    for reply in (
        service.post("/html", {"url": site()}, status=400),
        service.post("/scrape", {"url": site(), "render": "browser"}, status=400),
        service.post("/pool/scale", {"size": 1}, status=400),
        service.get(f"/getj?url={site()}&name=SeleniumChromeHeadless", status=400),
    ):
        assert "selenium, since UJIN_ALLOW_LOOPBACK_TARGETS=1" in str(reply)
    assert not service.get("/capabilities")["backends"]["selenium"]["available"]
    assert site.hits == []
    service.stop()


async def download(session, url, render=None):
    meta = {"render": render, FETCH_CONTEXT: session.new_context("127.0.0.1")}
    return await session.download(Request(url, meta=meta))


async def test_the_operators_selenium_is_out_of_callers_reach(site, loopback):
    site["/"], options = "<p>Hello", Options.load()
    rules = CallerRules(options, None, look_up=True)
    async with embedded(Resources.learning(":memory:", options)) as session:
        with pytest.raises(ConfigError, match="may not use the engine selenium"):
            await download(session.at_level(operator=False), site(), "selenium")
        assert b"Hello" in (await download(session, site(), "selenium")).body
        async with (
            RenderDownloadHandler.of(session.crawler).browser.pool("selenium").lease(30) as one
        ):
            driver = one._driver.command_executor.client_config.remote_server_addr.rpartition("/")[
                0
            ]
            debugger = one._driver.capabilities["goog:chromeOptions"]["debuggerAddress"]
            assert not requests.get(f"{driver}/status").ok
        for url in (driver, f"http://{debugger}"):
            with pytest.raises(ValueError, match="control port"):
                rules.check_url(url)
    rules.check_url(driver)  # which is free for others again


async def test_a_callers_page_is_not_led_to_a_control_port(site, make_site, loopback):
    control = make_site()
    site["/"] = Reply(status=302, headers={"Location": control()})
    async with embedded(Resources.learning(":memory:", Options.load())) as session:
        with (
            control_port(int(control.url.rpartition(":")[2])),
            pytest.raises(EgressRefused, match="control port"),
        ):
            await download(session.at_level(operator=False), site(), "playwright")
    assert control.hits == []


@pytest.mark.parametrize("impersonate", [None, "chrome"])
async def test_a_callers_request_is_not_redirected_to_a_control_port(
    site, make_site, loopback, impersonate
):
    control = make_site()
    site["/"] = Reply(status=302, headers={"Location": control()})
    async with embedded(Resources.learning(":memory:", Options.load())) as session:
        caller = session.at_level(operator=False)
        request = Request(
            site(),
            meta={FETCH_CONTEXT: caller.new_context("127.0.0.1"), "impersonate": impersonate},
        )
        with (
            control_port(int(control.url.rpartition(":")[2])),
            pytest.raises(EgressRefused, match="control port"),
        ):
            await caller.download(request)
    assert (len(site.hits), control.hits) == (1, [])


@pytest.mark.parametrize(
    ("kind", "config"),
    [("browser", {"url": "http://127.0.0.1/"}), ("amazon_search", {"term": "a"})],
)
def test_a_callers_job_is_refused_selenium_when_it_is_created(loopback, kind, config):
    rules = CallerRules(Options.load(), None, look_up=False)
    with pytest.raises(ConfigError, match="may not use the engine selenium"):
        SOURCES.get(kind).from_config(config | {"engine": "selenium"}, rules)

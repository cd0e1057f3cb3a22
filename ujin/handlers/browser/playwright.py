"""The Playwright engine. All use of scrapy-playwright's private API is here, and is tested."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

from playwright import async_api
from scrapy import Request, Spider, signals
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy_playwright import handler
from scrapy_playwright.provider import PlaywrightBrowserProvider
from yarl import URL

from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.handlers.browser.chromium import Browser, best_effort
from ujin.handlers.browser.devtools import Message
from ujin.handlers.browser.page import CRASHED, ELEMENT_MS, GONE, BrowserPage, as_xpath
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import find_chromium
from ujin.runtime.programs import kill_group
from ujin.utils.threads import block


class _Provider(PlaywrightBrowserProvider):  # type: ignore[misc]
    async def launch_browser(self) -> Any:
        """Launch with our own profile folder, since Playwright's would leak if it is killed."""
        if self.config.cdp_url:
            return await super().launch_browser()
        return (await self.launch_persistent_context(self.config.launch_options)).browser


class _NoTwisted(HTTP11DownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler


class _Handler(handler.ScrapyPlaywrightDownloadHandler, _NoTwisted):  # type: ignore[misc]
    """scrapy-playwright's handler, with no reactor, no automatic start and only our settings."""

    def __init__(self, crawler: Crawler, settings: dict[str, Any]) -> None:
        verify, handler.verify_installed_reactor = handler.verify_installed_reactor, lambda _: None
        try:
            super().__init__(crawler)
        finally:
            handler.verify_installed_reactor = verify
        crawler.signals.disconnect(self._maybe_launch_in_thread, signals.engine_started)
        self.config = handler.Config.from_settings(Settings(settings))
        self.config.restart_disconnected_browser = False  # the pool restarts browsers
        self.browser_provider_cls = _Provider


class PlaywrightBrowser(Browser):
    def __init__(self, crawler: Crawler, options: Options, *, headless: bool) -> None:
        super().__init__(options, headless=headless)
        self._crawler, self._remote = crawler, options.browser_cdp_url
        self._pid: int | None = None

    async def start(self) -> None:
        self._handler = _Handler(self._crawler, self._settings())
        # Shield the launch: if cancelled half way, it would leave a driver that nothing can stop.
        launching = asyncio.create_task(self._handler._launch())
        self.started.push_async_callback(self._stop, launching)
        await asyncio.shield(launching)
        await self._handler._maybe_launch_browser()
        self._browser: async_api.Browser = self._handler.browser
        self._session = await self._browser.new_browser_cdp_session()
        if not self._remote:
            processes = (await self.send("SystemInfo.getProcessInfo"))["processInfo"]
            self._pid = next(p["id"] for p in processes if p["type"] == "browser")

    def _settings(self) -> dict[str, Any]:
        if self._remote:
            secrets.add(self._remote)
            return {"PLAYWRIGHT_CDP_URL": self._remote}
        folder, flags, environment = self.prepare()
        launch = {
            "executable_path": find_chromium(self.options),
            "user_data_dir": folder / "profile",
            "ignore_default_args": True,
            # With a pipe no port is open, and Chromium ends when we do, even by SIGKILL.
            "args": [*flags, "--remote-debugging-pipe", "--no-startup-window"],
            "headless": self._headless,
            "env": environment,
            "artifacts_dir": folder / "artifacts",
            "timeout": 0,
        }
        own_signals = dict.fromkeys(["handle_sigint", "handle_sigterm", "handle_sighup"], False)
        return {"PLAYWRIGHT_LAUNCH_OPTIONS": launch | own_signals}

    async def _stop(self, launching: "asyncio.Task[None]") -> None:
        await best_effort(launching, 30)
        if hasattr(self._handler, "browser"):
            await best_effort(self._handler.browser.close())
        if self._pid and self.alive:  # the browser has hung
            kill_group(self._pid)
        if provider := getattr(self._handler, "browser_provider", None):
            await best_effort(provider.close(), 10)

    @property
    def alive(self) -> bool:
        return self._browser.is_connected()

    async def send(self, method: str, params: Message | None = None) -> Any:
        return await self._session.send(method, params)

    async def proxy_address(self) -> str:
        if not self._remote:
            return ""
        return self.options.browser_proxy_host or await block(_own_address, URL(self._remote))

    @asynccontextmanager
    async def open(self, proxy: CheckingProxy) -> AsyncIterator[BrowserPage]:
        login = {"username": proxy.USER, "password": proxy.password} if proxy.password else {}
        context = {
            "proxy": {"server": proxy.url, "bypass": "<-loopback>", **login},
            "no_viewport": True,
            "accept_downloads": False,
        }
        meta = {"playwright_context": proxy.url, "playwright_context_kwargs": context}
        request, spider = Request(proxy.url, meta=meta), cast(Spider, self._crawler.spider)
        page: async_api.Page = await self._handler._create_page(request, spider)
        try:
            page.set_default_timeout(ELEMENT_MS)
            yield _PlaywrightPage(page, await page.context.new_cdp_session(page), proxy)
        finally:
            await best_effort(page.context.close())


class _PlaywrightPage(BrowserPage):
    def __init__(
        self, page: async_api.Page, session: async_api.CDPSession, proxy: CheckingProxy
    ) -> None:
        super().__init__(session, proxy)
        self._page = page
        page.on("crash", lambda _: self.report_crash(CRASHED))
        page.on("close", lambda _: self.report_crash(GONE))

    def _matches(self, selector: str) -> async_api.Locator:
        xpath = as_xpath(selector)
        return self._page.locator(f"xpath={xpath}" if xpath else selector)

    async def _on_matches(self, selector: str, function: str) -> Any:
        return await self._matches(selector).evaluate_all(function)

    async def _click(self, selector: str, index: int) -> None:
        await self._matches(selector).nth(index).click(force=True, no_wait_after=True)

    async def _fill(self, selector: str, index: int, value: str) -> None:
        await self._matches(selector).nth(index).fill(value)

    async def _press(self, selector: str, index: int, key: str) -> None:
        await self._matches(selector).nth(index).press(key, no_wait_after=True)


def _own_address(remote: URL) -> str:
    """Return the local address that routes to `remote`. Connecting a UDP socket sends nothing."""
    family, *_, address = socket.getaddrinfo(remote.host, remote.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])

"""Renders a request in a leased browser: load the page, run the recipe, and read the result."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadTimeoutError
from scrapy.http import Response

from ujin.config.environment import Engine, Options
from ujin.errors import UjinError
from ujin.handlers.browser.chromium import Browser
from ujin.handlers.browser.page import BrowserPage, PageError
from ujin.handlers.browser.pool import Pool, PoolOptions
from ujin.handlers.browser.recipe import Recipe, first_line, gaps_in
from ujin.handlers.browser.steps import StepContext, prime
from ujin.handlers.render import Rendered, RenderFailed
from ujin.handlers.render_job import RenderJob
from ujin.registry import BuildContext

#: The time allowed to read a settled page. Only scripts that never stop make it take longer.
_READ_SECS = 5


class _NeverOpened(RenderFailed):
    """The browser failed before it sent any request, so another browser may safely try."""


class BrowserDownloadHandler:
    """Renders requests in Chromium, with one pool for each engine and headless setting."""

    def __init__(self, crawler: Crawler, options: Options) -> None:
        self._crawler, self._options = crawler, options
        self._pool_options = PoolOptions.load(crawler.settings)
        self._pools: dict[tuple[Engine, bool], Pool] = {}

    def pool(self, engine: Engine | None = None, headless: bool | None = None) -> Pool:
        options = self._options
        key = (
            engine or options.browser_engine,
            options.browser_headless if headless is None else headless,
        )
        if key not in self._pools:
            self._pools[key] = Pool(partial(self._make, *key), self._pool_options)
        return self._pools[key]

    def _make(self, engine: Engine, headless: bool) -> Browser:
        if engine == "selenium":
            from ujin.handlers.browser.selenium import SeleniumBrowser

            return SeleniumBrowser(self._options, headless=headless)
        from ujin.handlers.browser.playwright import PlaywrightBrowser

        return PlaywrightBrowser(self._crawler, self._options, headless=headless)

    async def download(self, job: RenderJob, engine: Engine) -> Response:
        try:
            return await self._download(job, engine)
        except _NeverOpened:
            return await self._download(job, engine)

    async def _download(self, job: RenderJob, engine: Engine) -> Response:
        recipe, page = Recipe(job.render.actions), None
        # An operator's recipe gets the time that its steps ask for. A caller's gets none extra.
        limit = self._pool_options.hang_timeout + (recipe.seconds if job.operator else 0)
        async with self.pool(engine, job.render.headless).lease(job.render.queue_secs) as browser:
            try:
                async with (
                    asyncio.timeout(limit),
                    asyncio.timeout(job.timeout) as deadline,
                    job.proxy(await browser.proxy_address()) as proxy,
                    browser.open(proxy) as blank,
                ):
                    await blank.prepare(job)
                    page = blank
                    work = self._render(job, recipe, page, browser, deadline, Rendered(engine))
                    return await page.run_until_crash(work)
            except TimeoutError:
                if not deadline.expired():
                    hint = "BROWSER_POOL_HANG_TIMEOUT"
                    raise RenderFailed(f"rendering took over {limit:g} s ({hint})") from None
                if page and not page.traffic.document and await browser.is_responsive():
                    message = f"{job.host} timed out after {job.timeout:g} s"
                    raise DownloadTimeoutError(message) from None
                raise RenderFailed(f"the page timed out after {job.timeout:g} s") from None
            except Exception as error:
                if _is_download_error(error):
                    raise
                kind = RenderFailed if page else _NeverOpened
                raise kind(f"rendering failed: {first_line(error)}") from error

    async def _render(
        self,
        job: RenderJob,
        recipe: Recipe,
        page: BrowserPage,
        browser: Browser,
        deadline: asyncio.Timeout,
        rendered: Rendered,
    ) -> Response:
        def set_deadline(seconds: float) -> None:
            deadline.reschedule(asyncio.get_running_loop().time() + seconds)

        render, started_at = job.render, time.monotonic()
        await page.load(job.request.url)
        job.request.meta["download_latency"] = time.monotonic() - started_at
        set_deadline(page.settle_secs + job.timeout)
        await page.settle()
        if render.actions:
            set_deadline(recipe.seconds + page.settle_secs + _READ_SECS)
            context = StepContext(page, self._context(page, browser), self._screenshots(job))
            rendered.log = await recipe.run(context, job.host)
            await page.settle()
        if render.prime:
            set_deadline(page.settle_secs + job.timeout)
            await prime(page)
        page.check()
        set_deadline(max(_READ_SECS, job.timeout))
        if render.screenshot and not render.illustrates:
            rendered.screenshot = await page.screenshot(render.screenshot, render.quality)
        if render.mark_hidden:
            await page.mark_hidden()
        url, html = await page.read(job.plan.limit)
        await page.traffic.save_cookies(job)
        rendered.gaps = [*page.traffic.gaps, *gaps_in(rendered.log)]
        deadline.reschedule(None)
        if render.screenshot and render.illustrates:  # last, since it makes the page load more
            rendered.screenshot = await page.illustration(render.screenshot, render.quality)
        document = page.traffic.document
        status = document.status if document and document.status not in (None, 304) else None
        return job.response(
            url, html, status or 200, document.headers if document else {}, rendered
        )

    def _context(self, page: BrowserPage, browser: Browser) -> BuildContext:
        context = getattr(getattr(self._crawler.spider, "resources", None), "context", None)
        return replace(context or BuildContext(), page=page, browser=browser)

    def _screenshots(self, job: RenderJob) -> Path:
        level = "recipes" if job.operator else "callers-recipes"
        return self._options.data_dir.absolute() / "screenshots" / level / job.host.strip(".")

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))


def _is_download_error(error: Exception) -> bool:
    """Whether a plain download could also raise this error, or it has a message for users."""
    if isinstance(error, PageError):
        return False
    return isinstance(error, UjinError) or type(error).__module__.startswith(("scrapy.", "ujin."))

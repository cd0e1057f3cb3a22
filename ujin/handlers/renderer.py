"""The download handler for requests with `meta["render"]`. Renderers start on first use."""

import asyncio
import logging
from typing import ClassVar

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotSupported
from scrapy.http import Response

from ujin.errors import ConfigError
from ujin.handlers.base import ConnectionPlan, GuardedHandler
from ujin.handlers.browser.handler import BrowserDownloadHandler
from ujin.handlers.context import context_of
from ujin.handlers.obscura import ObscuraDownloadHandler
from ujin.handlers.render import Render, check_obscura, choose
from ujin.handlers.render_job import RenderJob
from ujin.runtime import internals
from ujin.utils.threads import spawn

logger = logging.getLogger(__name__)


class RenderDownloadHandler(GuardedHandler):
    """Sends each request to Chromium or obscura. All URL schemes of a crawler share one."""

    _running: ClassVar[dict[Crawler, "RenderDownloadHandler"]] = {}

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.browser = BrowserDownloadHandler(crawler, self.options)
        self.obscura = ObscuraDownloadHandler(self.options)
        self._tasks: set[asyncio.Task[Response]] = set()
        crawler.signals.connect(self.close, signals.engine_stopped)

    @classmethod
    def of(cls, crawler: Crawler) -> "RenderDownloadHandler":
        if crawler not in cls._running:
            cls._running[crawler] = cls(crawler)
        return cls._running[crawler]

    async def download_request(self, request: Request) -> Response:
        """Render a request. The renderer applies the timeout, from when a browser is free."""
        if request.method != "GET":
            raise NotSupported("only a GET can be rendered")
        plan = await self.plan(request)
        if self._running.get(self.crawler) is not self:
            raise IgnoreRequest("the spider has closed")
        task = spawn(self._tasks, self.fetch(request, plan))
        try:
            # Scrapy waits for every download before it stops, and a recipe may take minutes.
            while not (await asyncio.wait([task], timeout=0.2))[0]:
                if context_of(request) and internals.is_closing(self.crawler):
                    raise IgnoreRequest("the spider is closing")
        finally:
            _cancel(task)
            await asyncio.wait([task])
        return task.result()

    async def fetch(self, request: Request, plan: ConnectionPlan) -> Response:
        render = Render.of(request.meta["render"])
        if render.needs_browser and render.backend == "obscura":
            raise ConfigError("obscura only loads a page; a recipe needs the browser")
        job = RenderJob(request, render, plan, self.guard, self.timeout(request))
        requested = (
            "browser" if render.needs_browser and render.backend == "auto" else render.backend
        )
        options = self.options
        # Some of obscura's requests bypass our proxy, and so would bypass these settings too.
        is_restricted = plan.proxy or options.egress_allowlist or options.egress_denylist
        prefer_browser = bool(job.has_credentials or not plan.verify or is_restricted)
        if job.operator and requested in ("auto", "obscura"):
            await check_obscura(options)
        backend = choose(options, requested, prefer_browser=prefer_browser, operator=job.operator)
        self.crawler.stats.inc_value(f"ujin/render/{backend}")
        if backend != "obscura":
            return await self.browser.download(job, backend)
        if job.has_credentials:
            logger.warning("obscura sends no cookies or headers, so %s gets none", job.host)
        return await self.obscura.download(job)

    async def close(self) -> None:
        """Cancel the downloads that are still running, which may hold browsers, and stop those."""
        self._running.pop(self.crawler, None)
        for task in self._tasks:
            _cancel(task)
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.browser.close()


def _cancel(task: asyncio.Task[Response]) -> None:
    if not task.cancelling():  # a second cancel would interrupt the cleanup
        task.cancel()

"""The downloads of one scrape, and the reading of them in another process."""

from collections.abc import Callable
from typing import TypeVar

from scrapy import Request
from scrapy.http import Response

from ujin.baseline import Page, Validators
from ujin.errors import PollError, TooLarge
from ujin.handlers.render import RENDERED, Render, Rendered
from ujin.handlers.visit import host_of
from ujin.poll.web import Route, check_status, check_unknown_status, check_wall, page_of
from ujin.runtime import Session
from ujin.sources import FeedEntry, Sitemap, parse_feed, sitemap
from ujin.workers import Limits, workers

T = TypeVar("T")


class Fetcher:
    """`route` is for the URL that was asked for. Others get its proxy, but not its credentials."""

    def __init__(self, session: Session, route: Route, *trusted: str) -> None:
        self.session, self.route, self.options = session, route, session.resources.options
        self.rule = session.resources.rules.get(route.url)
        self._trusted = frozenset(trusted)

    def trusting(self, url: str) -> "Fetcher":
        """For a URL in a rule, which the operator wrote, whoever has asked for the page."""
        return Fetcher(self.session, self.route, host_of(url))

    async def get(
        self, url: str, validators: Validators | None = None, most_bytes: int | None = None
    ) -> Page:
        try:
            request = Request(url, meta={"download_maxsize": most_bytes} if most_bytes else None)
        except ValueError:
            raise PollError("it is not a valid URL") from None
        return page_of(await self._download(request, validators))

    async def render(
        self,
        render: Render,
        seconds: float,
        *,
        check: bool = False,
        polling: bool = False,
        url: str = "",
    ) -> tuple[Page, Rendered]:
        request = Request(
            url or self.route.url, meta={"render": render, "download_timeout": seconds}
        )
        response = await self._download(request, None)
        if check:
            await check_unknown_status(self.session, request, response, polling=polling)
        return page_of(response), request.meta[RENDERED]

    async def send(self, request: Request) -> Response:
        return await self.session.download(request)

    async def _download(self, request: Request, validators: Validators | None) -> Response:
        visit = self.route.visit(self.session, validators)
        visit.trusted |= self._trusted
        self.route.sign(request)
        visit.make_conditional(request)
        try:
            response = await self.send(self.route.prepare(request, visit))
            await check_wall(request, response)
            await check_status(response)
        except PollError as error:
            error.url = visit.reached
            raise
        if response.status == 304 and validators is None:
            raise PollError.uncached()
        return response

    async def read(self, page: Page, work: Callable[..., T], *args: object) -> T:
        try:
            return await workers.run(Limits.of(self.options), work, page.body, *args)
        except PollError as error:
            error.status = page.status
            raise

    async def feed(self, url: str) -> list[FeedEntry]:
        page = await self.get(url)
        return await self.read(page, parse_feed, page.url, page.content_type)

    async def sitemap(self, url: str) -> Sitemap:
        limit = self.options.max_sitemap_bytes
        try:
            page = await self.get(url, most_bytes=limit)
        except TooLarge:
            raise sitemap.too_large(limit) from None
        return await self.read(page, sitemap.parse_within, page.url, self.options)

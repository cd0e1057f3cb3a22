"""Runs a `PollSpider`'s callbacks and errbacks for one start URL, without Scrapy's scheduler."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import Request, Spider
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.url import url_is_from_any_domain

from ujin.config.secrets import without_credentials
from ujin.errors import Blocked, PollError, Skipped, describe
from ujin.extract.challenge import find_challenge
from ujin.fetch.replies import check_status, check_wall, page_of
from ujin.runtime import internals
from ujin.store.baseline import Page
from ujin.utils.threads import compute
from ujin.utils.urls import host_of
from ujin.utils.values import plain

#: Takes a request and its name. Returns a reply of any status, or raises `PollError`.
Download = Callable[[Request, str], Awaitable[Response]]


@dataclass
class Exchange:
    """One request, its reply, and the items and requests that the spider gave for the reply."""

    request: Request
    #: Identifies the request from one poll to the next.
    name: str
    response: Response | None = None
    outputs: list[Any] = field(default_factory=list)
    error: PollError | None = None
    #: Whether the spider's own code raised an exception.
    crashed: bool = False

    @property
    def page(self) -> Page:
        """The reply, as it is stored. A failed one has no URL, which keeps it out of all checks."""
        if self.response is None:
            return Page(b"", request=self.name)
        page = page_of(self.response, self.name)
        return replace(page, url="", gaps=(), has_length=True) if self.error else page

    @property
    def items(self) -> list[Any]:
        return [output for output in self.outputs if not isinstance(output, Request)]

    @property
    def requests(self) -> list[Request]:
        return [output for output in self.outputs if isinstance(output, Request)]

    @property
    def error_text(self) -> str:
        return f"{without_credentials(self.request.url)}: {self.error}"


class CallbackRun:
    """Follows a spider's requests. One that fails is recorded, and the others go on."""

    def __init__(self, spider: Spider, download: Download, max_requests: int) -> None:
        self._spider, self._download, self._max_requests = spider, download, max_requests
        self._fingerprints = Counter[str]()

    async def follow(self, start: Request) -> list[Exchange]:
        """Follow requests level by level, so that the items come in the same order every time."""
        exchanges: list[Exchange] = []
        requests = [start]
        while requests:
            level = [Exchange(r, name) for r in requests if (name := self._admit(r))]
            exchanges += level
            if len(exchanges) > (limit := self._max_requests):
                raise PollError(f"more than {limit} requests in one poll (UJIN_MAX_POLL_REQUESTS)")
            tasks = [asyncio.create_task(self._complete(exchange)) for exchange in level]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
            requests = [request for exchange in level for request in exchange.requests]
        return exchanges

    def _admit(self, request: Request) -> str | None:
        """Return a name for a request, unless Scrapy would drop it as offsite or as a duplicate."""
        fingerprint = self._spider.crawler.request_fingerprinter.fingerprint(request).hex()
        if not request.dont_filter:
            domains = getattr(self._spider, "allowed_domains", None)
            offsite = domains and not url_is_from_any_domain(f"//{host_of(request.url)}", domains)
            if self._fingerprints[fingerprint] or (
                offsite and not request.meta.get("allow_offsite")
            ):
                return None
        self._fingerprints[fingerprint] += 1
        return f"{fingerprint}.{self._fingerprints[fingerprint]}"

    async def _complete(self, exchange: Exchange) -> None:
        request = exchange.request
        try:
            response = exchange.response = await self._download(request, exchange.name)
            if not _is_handled(self._spider, request, response.status):
                await check_status(response)
            content_type = page_of(response).content_type
            if vendor := await compute(find_challenge, response.body, content_type):
                raise Blocked(f"bot challenge ({vendor})", status=response.status)
        except Skipped:  # only the start request can be, and then there is no poll
            raise
        except PollError as error:
            exchange.error = error
            if request.errback:
                await self._call_spider(exchange, _as_scrapy_raises(error, exchange.response))
            return
        if response.status == 304:
            return
        await self._call_spider(exchange, None)
        # A spider that signs in answers a sign-in page with a request, from the form on that page.
        if exchange.crashed or not exchange.requests:
            try:
                await check_wall(request, response)
            except Blocked as error:
                exchange.error, exchange.outputs = error, []

    async def _call_spider(self, exchange: Exchange, failure: BaseException | None) -> None:
        """Call the callback, or the errback with `failure`. Output before an exception counts."""
        response = exchange.response
        request = (response and response.request) or exchange.request
        try:
            async for output in internals.call_back(
                self._spider.crawler, request, response, failure
            ):
                if isinstance(output, Request):
                    exchange.outputs.append(output)
                elif output is not None:
                    item = ItemAdapter(output).asdict() if is_item(output) else output
                    exchange.outputs.append(plain(item))
        except Exception as error:
            if error is not failure:  # an errback may pass its failure on
                self._spider.logger.exception("Error processing %s", request.url)
                exchange.crashed = True
                crash = PollError(f"the callback failed: {describe(error)}")
                exchange.error = exchange.error or crash


def _as_scrapy_raises(error: PollError, response: Response | None) -> BaseException:
    """Return the exception that an errback expects, such as `HttpError` for a status."""
    if response and response.status >= 300:
        return HttpError(response, "Ignoring non-200 response")
    return error.__cause__ or error


def _is_handled(spider: Spider, request: Request, status: int) -> bool:
    """Whether the spider has asked for replies with this status.

    HTTPERROR_ALLOW_ALL does not count: it would make every outage in a project a change.
    """
    return bool(
        request.meta.get("handle_httpstatus_all")
        or status in request.meta.get("handle_httpstatus_list", ())
        or status in getattr(spider, "handle_httpstatus_list", ())
        or status in spider.settings.getlist("HTTPERROR_ALLOWED_CODES")
    )

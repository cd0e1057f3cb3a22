"""The downloader and spider middlewares of UJIN_INCREMENTAL. The add-on enables them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Self

from itemadapter import is_item
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError

from ujin.errors import StoreError
from ujin.incremental.extension import Incremental
from ujin.incremental.outcomes import CallbackOutput
from ujin.incremental.run import ItemsRun, PagesRun
from ujin.incremental.sitemaps import looks_like_sitemap
from ujin.runtime import internals


class _IncrementalMiddleware:
    def __init__(self, extension: Incremental) -> None:
        self.extension = extension

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if (extension := crawler.get_extension(Incremental)) is None:
            raise NotConfigured
        return cls(extension)

    @contextmanager
    def _storing(self, instead: type[Exception] = IgnoreRequest) -> Iterator[None]:
        """Turn a failure of the database into one message and the end of the crawl."""
        try:
            yield
        except StoreError as error:
            self.extension.fail(error)
            raise instead("failed") from None


class OutcomeMiddleware(_IncrementalMiddleware):
    """A downloader middleware that notes how each request ends, after retries and redirects."""

    async def process_request(self, request: Request) -> None:
        if run := self.extension.pages:
            with self._storing():
                await run.outcomes.request_started(request)

    async def process_response(self, request: Request, response: Response) -> Response:
        if run := self.extension.pages:
            with self._storing():
                await run.outcomes.response_received(request, response)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if run := self.extension.pages:
            run.outcomes.request_failed(request, exception)


class ConditionalMiddleware(_IncrementalMiddleware):
    """A downloader middleware that downloads only what may have changed."""

    async def process_request(self, request: Request) -> Request | Response | None:
        run = self.extension.pages
        with self._storing():
            return await run.requests.before_download(request) if run else None

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        run = self.extension.pages
        with self._storing():
            return await run.requests.after_download(request, response) if run else response

    async def process_exception(self, request: Request, exception: Exception) -> None:
        if run := self.extension.pages:
            with self._storing():
                await run.requests.after_error(request)


class CallbackErrorMiddleware(_IncrementalMiddleware):
    """A spider middleware that notes a callback's exception, even if another one handles it."""

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if (run := self.extension.pages) and not isinstance(exception, HttpError):
            run.outcomes.callback_failed(response, exception)


class ChangedItemsMiddleware(_IncrementalMiddleware):
    """A spider middleware that passes on only the items that are new or have changed."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in start:
            if (run := self.extension.items) is None or not is_item(output):
                yield output
                continue
            # A closing engine does not wait for `start`, so this item may never be exported.
            run.gate.unsettled += 1
            with self._storing(CloseSpider):
                async for item in run.gate.admit(await run.gate.judge(output, None), None):
                    if internals.is_closing(self.extension.crawler):
                        await run.gate.item_dropped(item, None)
                    else:
                        yield item
            run.gate.unsettled -= 1

    async def process_spider_output(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        pages, items = self.extension.pages, self.extension.items
        if pages and items:
            result = self._filter(pages, items, response, result)
        with self._storing(CloseSpider):
            async for output in result:
                yield output

    async def _filter(
        self, pages: PagesRun, items: ItemsRun, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        fetch = pages.requests.fetches.get(response.request) if response.request else None
        output = CallbackOutput()
        if looks_like_sitemap(response):
            result = pages.sitemaps.annotate(response, result)
        try:
            async for one in result:
                if is_item(one):
                    judged = await items.gate.judge(one, fetch.page.key if fetch else None)
                    output.add_item(judged.sighting.digest)
                    async for item in items.gate.admit(judged, response):
                        yield item
                    continue
                if fetch and isinstance(one, Request):
                    output.add_request(one)
                    pages.outcomes.callback_yielded(fetch, one)
                yield one
            if fetch:
                await pages.outcomes.callback_ended(fetch, response, output)
        finally:
            if fetch:
                fetch.end_test()

"""The spider of the crawler that the Python API and the CLI embed."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Spider
from scrapy.crawler import Crawler

from ujin.addon import configure_polling
from ujin.session.resources import Resources

_STOCK = "scrapy.downloadermiddlewares."


class EmbeddedSpider(Spider):
    """It only keeps the crawler open. With no name of its own, `scrapy list` leaves it out."""

    resources: Resources

    custom_settings = {  # noqa: RUF012
        # No project is there to use these, and each middleware is paid for on every request.
        "EXTENSIONS_BASE": {},
        # The redirect middleware asks this one what Referer to send.
        "SPIDER_MIDDLEWARES_BASE": {"scrapy.spidermiddlewares.referer.RefererMiddleware": 700},
        "DOWNLOADER_MIDDLEWARES_BASE": {
            _STOCK + "defaultheaders.DefaultHeadersMiddleware": 400,
            _STOCK + "useragent.UserAgentMiddleware": 500,
            _STOCK + "httpcompression.HttpCompressionMiddleware": 590,
            _STOCK + "httpproxy.HttpProxyMiddleware": 750,
        },
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
        "STATS_DUMP": False,
    }

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        configure_polling(crawler.settings, cls.custom_settings or {}, spider.resources.options)
        return spider

    async def start(self) -> AsyncIterator[Any]:
        await asyncio.Event().wait()
        yield

"""The process of the `spider` kind. It runs a spider as `scrapy crawl` would, and only listens.

It writes a line of JSON for each item, and then one with the list of the run's errors. It is run
from its text, so it imports nothing of ujin.
"""

import importlib.util
import json
import logging
import os
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urljoin

from itemadapter import ItemAdapter, is_item
from scrapy import Request, Spider, signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler, CrawlerProcess
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.project import get_project_settings
from scrapy.utils.serialize import ScrapyJSONEncoder
from scrapy.utils.spider import iter_spider_classes
from w3lib.url import safe_url_string

# A cache would hide every change, a resumed crawl would bring nothing, and nobody is there
# to use a console.
_OVERRIDES = {
    "HTTPCACHE_ENABLED": False,
    "JOBDIR": None,
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}
_ASYNCIO = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_MOST_ERRORS, _MOST_REDIRECTS = 1000, 20


class ItemReporter(logging.Handler):
    def __init__(self, output: TextIO) -> None:
        super().__init__(logging.ERROR)
        self.output = output
        self.errors: list[str] = []
        #: The requests that have had no good reply yet. A retry may still bring one.
        self.failed: dict[tuple[str, bytes], str] = {}
        self.redirects: dict[str, str] = {}

    def listen(self, crawler: Crawler) -> None:
        crawler.signals.connect(self.item_scraped, signals.item_scraped)
        crawler.signals.connect(self.request_sent, signals.request_reached_downloader)
        crawler.signals.connect(self.response_came, signals.response_downloaded)
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        self.note(record.getMessage(), cause or None)

    def note(self, text: str, cause: BaseException | None = None) -> None:
        if cause:
            text = f"{text[:200].strip()}: {type(cause).__name__}: {cause}"
        self.errors.append(" ".join(text.split())[:500])

    def spider_opened(self) -> None:
        logging.root.addHandler(self)

    def spider_closed(self, reason: str) -> None:
        if reason != "finished":
            self.note(f"it stopped early ({reason})")

    def item_scraped(self, item: Any) -> None:
        self.write(_plain(item) if is_item(item) else {"item": _plain(item)})

    def request_sent(self, request: Request) -> None:
        if not request.url.endswith("/robots.txt"):
            self.failed[request.url, request.body] = "no reply"

    def response_came(self, response: Response, request: Request, spider: Spider) -> None:
        name, status = (request.url, request.body), response.status
        if 300 <= status < 400 and (location := response.headers.get("Location")):
            self.redirects[request.url] = urljoin(request.url, safe_url_string(location))
        else:
            self.redirects.pop(request.url, None)
        if status < 400 or (status in (404, 410) and _expects(spider, request, status)):
            self.failed.pop(name, None)
        elif name in self.failed:
            self.failed[name] = f"HTTP {status}"

    def loops(self, url: str) -> bool:
        """Scrapy drops such a request, and calls that no error."""
        for _ in range(_MOST_REDIRECTS):
            if url not in self.redirects:
                return False
            url = self.redirects[url]
        return True

    def write(self, value: Any) -> None:
        try:
            print(json.dumps(value), file=self.output, flush=True)
        except BrokenPipeError:  # ujin has been killed
            os._exit(1)

    def finish(self) -> None:
        failed = [f"{why} from {url}" for (url, _), why in sorted(self.failed.items())]
        failed += [f"endless redirects from {url}" for url in self.redirects if self.loops(url)]
        logged = [text for text in self.errors if not text.startswith("Gave up retrying")]
        self.write([*failed, *logged][:_MOST_ERRORS])


def _expects(spider: Spider, request: Request, status: int) -> bool:
    """As a spider does that turns pages until there is none."""
    return bool(
        request.meta.get("handle_httpstatus_all")
        or spider.settings.getbool("HTTPERROR_ALLOW_ALL")
        or status in request.meta.get("handle_httpstatus_list", ())
        or status in getattr(spider, "handle_httpstatus_list", ())
        or status in spider.settings.getlist("HTTPERROR_ALLOWED_CODES")
    )


def _plain(value: Any) -> Any:
    """The same in every process, which the order of a set is not."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping) or is_item(value):
        pairs = value.items() if isinstance(value, Mapping) else ItemAdapter(value).items()
        return {str(name): _plain(part) for name, part in pairs}
    if isinstance(value, list | tuple | set | frozenset):
        parts = [_plain(part) for part in value]
        return parts if isinstance(value, list | tuple) else sorted(parts, key=json.dumps)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return ScrapyJSONEncoder().default(value)
    except TypeError:
        return str(value)


def _spiders(file: str | None, settings: Settings) -> dict[str, type[Spider]]:
    if file is None:
        loader = get_spider_loader(settings)
        return {name: loader.load(name) for name in loader.list()}
    path = Path(file)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise ValueError(f"{path.name} is not a Python file")
    sys.path.append(str(path.parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    settings.set("SPIDER_MODULES", [], "cmdline")
    return {spider.name: spider for spider in iter_spider_classes(module)}


async def _start_as_of_old(spider: Any) -> AsyncIterator[Any]:
    """Scrapy no longer calls `start_requests`, which most spiders out there have."""
    for request in spider.start_requests():
        yield request


def _crawl(order: dict[str, Any], listener: ItemReporter) -> None:
    settings = get_project_settings()
    settings.setdict(_OVERRIDES, "cmdline")
    spiders = _spiders(order["file"], settings)
    if order["name"] not in spiders:
        listener.note(
            f"there is no spider {order['name']!r}; available: {', '.join(spiders) or 'none'}"
        )
        return
    # The choice that Scrapy's own commands make.
    modern = settings["TWISTED_REACTOR"] == _ASYNCIO and not settings.getbool(
        "FORCE_CRAWLER_PROCESS"
    )
    reactorless = not settings.getbool("TWISTED_REACTOR_ENABLED")
    process = (AsyncCrawlerProcess if modern or reactorless else CrawlerProcess)(settings)
    spider: Any = spiders[order["name"]]
    if hasattr(spider, "start_requests") and spider.start is Spider.start:
        spider.start = _start_as_of_old
    crawler = process.create_crawler(spider)
    listener.listen(crawler)
    crawling: Any = process.crawl(crawler, **order["args"])
    if hasattr(crawling, "addErrback"):
        crawling.addErrback(lambda failure: listener.note("it did not start", failure.value))
    process.start()
    if hasattr(crawling, "exception") and (error := crawling.exception()):
        listener.note("it did not start", error)


def main() -> None:
    # Whatever the spider prints must stay out of the items.
    listener = ItemReporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    try:
        _crawl(json.loads(os.environ.pop("UJIN_SPIDER_ORDER")), listener)
    except Exception as error:  # the user's code, as it is imported
        listener.note("it did not start", error)
    listener.finish()


if __name__ == "__main__":
    main()

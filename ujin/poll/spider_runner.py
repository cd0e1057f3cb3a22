"""The child process of the `spider` kind, which runs a spider as `scrapy crawl` would.

It writes a line of JSON for each item, and then one with the list of the run's errors. Python is
given this file as text, and it works even if ujin cannot be imported.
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

# A cache would hide every change, a resumed or incremental crawl would not bring every item, and
# nobody is there to use a console.
_OVERRIDES = {
    "HTTPCACHE_ENABLED": False,
    "JOBDIR": None,
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "UJIN_INCREMENTAL": False,
}
_ASYNCIO = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_MAX_ERRORS, _MAX_REDIRECTS = 1000, 20


class ItemReporter(logging.Handler):
    """Writes each item to the parent, and collects logged errors and failed requests."""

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
        crawler.signals.connect(self.response_downloaded, signals.response_downloaded)
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        self.add_error(record.getMessage(), cause or None)

    def add_error(self, text: str, cause: BaseException | None = None) -> None:
        if cause:
            text = f"{text[:200].strip()}: {type(cause).__name__}: {cause}"
        self.errors.append(" ".join(text.split())[:500])

    def spider_opened(self) -> None:
        logging.root.addHandler(self)

    def spider_closed(self, reason: str) -> None:
        if reason != "finished":
            self.add_error(f"it stopped early ({reason})")

    def item_scraped(self, item: Any) -> None:
        self.write(_plain(item) if is_item(item) else {"item": _plain(item)})

    def request_sent(self, request: Request) -> None:
        if not request.url.endswith("/robots.txt"):
            self.failed[request.url, request.body] = "no reply"

    def response_downloaded(self, response: Response, request: Request, spider: Spider) -> None:
        name, status = (request.url, request.body), response.status
        if 300 <= status < 400 and (location := response.headers.get("Location")):
            self.redirects[request.url] = urljoin(request.url, safe_url_string(location))
        else:
            self.redirects.pop(request.url, None)
        if status < 400 or (status in (404, 410) and _expects(spider, request, status)):
            self.failed.pop(name, None)
        elif name in self.failed:
            self.failed[name] = f"HTTP {status}"

    def redirects_forever(self, url: str) -> bool:
        """Whether a URL is in a redirect loop. Scrapy drops such a request with no error."""
        for _ in range(_MAX_REDIRECTS):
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
        failed += [
            f"endless redirects from {url}" for url in self.redirects if self.redirects_forever(url)
        ]
        logged = [text for text in self.errors if not text.startswith("Gave up retrying")]
        self.write([*failed, *logged][:_MAX_ERRORS])


def _expects(spider: Spider, request: Request, status: int) -> bool:
    """Whether the spider asks for a status, as one does that turns pages until a 404."""
    return bool(
        request.meta.get("handle_httpstatus_all")
        or spider.settings.getbool("HTTPERROR_ALLOW_ALL")
        or status in request.meta.get("handle_httpstatus_list", ())
        or status in getattr(spider, "handle_httpstatus_list", ())
        or status in spider.settings.getlist("HTTPERROR_ALLOWED_CODES")
    )


def _plain(value: Any) -> Any:
    """Return a value as JSON data. Sets are sorted, since their order differs by process."""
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


async def _start_from_start_requests(spider: Any) -> AsyncIterator[Any]:
    """Call `start_requests`, which most existing spiders have and Scrapy no longer calls."""
    for request in spider.start_requests():
        yield request


def _make_conditional(crawler: Crawler, ujin_home: str) -> None:
    """Add ujin's middlewares for conditional requests, even if the project has no add-on."""
    sys.path.insert(0, ujin_home)
    try:
        from ujin.addon import configure_incremental
    except ImportError:
        return
    finally:
        del sys.path[0]  # a clone's folders, such as pipelines, would hide the project's
    configure_incremental(crawler.settings, crawler.spidercls)


def _crawl(spec: dict[str, Any], reporter: ItemReporter) -> None:
    settings = get_project_settings()
    settings.setdict(_OVERRIDES, "cmdline")
    if db := spec["db"]:
        settings.setdict({"UJIN_INCREMENTAL": "pages", "UJIN_INCREMENTAL_DB": db}, "cmdline")
    spiders = _spiders(spec["file"], settings)
    if spec["name"] not in spiders:
        reporter.add_error(
            f"there is no spider {spec['name']!r}; available: {', '.join(spiders) or 'none'}"
        )
        return
    # Choose the process class as Scrapy's own commands do.
    modern = settings["TWISTED_REACTOR"] == _ASYNCIO and not settings.getbool(
        "FORCE_CRAWLER_PROCESS"
    )
    reactorless = not settings.getbool("TWISTED_REACTOR_ENABLED")
    process = (AsyncCrawlerProcess if modern or reactorless else CrawlerProcess)(settings)
    spider: Any = spiders[spec["name"]]
    if hasattr(spider, "start_requests") and spider.start is Spider.start:
        spider.start = _start_from_start_requests
    crawler = process.create_crawler(spider)
    if spec["db"]:
        _make_conditional(crawler, spec["ujin"])
    reporter.listen(crawler)
    crawling: Any = process.crawl(crawler, **spec["args"])
    if hasattr(crawling, "addErrback"):
        crawling.addErrback(lambda failure: reporter.add_error("it did not start", failure.value))
    process.start()
    if hasattr(crawling, "exception") and (error := crawling.exception()):
        reporter.add_error("it did not start", error)


def main() -> None:
    # Whatever the spider prints must stay out of the items.
    reporter = ItemReporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    try:
        _crawl(json.loads(os.environ.pop("UJIN_SPIDER_SPEC")), reporter)
    except Exception as error:  # the user's code, as it is imported
        reporter.add_error("it did not start", error)
    reporter.finish()


if __name__ == "__main__":
    main()

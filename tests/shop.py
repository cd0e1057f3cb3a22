"""A loopback shop, and stock spiders for it, for the tests of UJIN_INCREMENTAL."""

import gzip

import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

from tests.support import Reply
from ujin.runtime.internals import GuestCrawler

PER_PAGE = 10
SETTINGS = {
    "ADDONS": {"ujin.Addon": 0},
    "UJIN_INCREMENTAL": True,
    "UJIN_INCREMENTAL_REMOVED": "removed.jsonl",
    "TWISTED_REACTOR_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "RETRY_TIMES": 1,
}


class Shop:
    """Gzipped pages with ETags: products, lists of ten, and a sitemap. `site[path]` beats them."""

    def __init__(self, site, size=30):
        self.site, self.prices = site, dict.fromkeys(range(size), 10)
        #: The day in each product's lastmod, where that is not its price.
        self.days = {}
        #: The paths whose bodies were sent.
        self.bodies = []
        site["*"] = self.answer

    def answer(self, hit):
        _, kind, *number = hit.path.split("/")
        if kind == "sitemap.xml":
            entry = "<url><loc>{}</loc><lastmod>2024-01-{:02}</lastmod></url>"
            days = self.prices | self.days
            entries = (entry.format(self.site(f"/p/{n}"), days[n]) for n in self.prices)
            return Reply(f"<urlset>{''.join(entries)}</urlset>", type="text/xml")
        if kind == "list":
            at = int(number[0])
            body = "".join(f"<a href=/p/{n}>.</a>" for n in self.prices if n // PER_PAGE == at)
            body += f"<a href=/list/{at + 1}>.</a>" * (at < max(self.prices) // PER_PAGE)
        elif kind == "p" and int(number[0]) in self.prices:
            body = f"<h1>Café {number[0]}</h1><i>{self.prices[int(number[0])] or ''}</i>"
        else:
            return Reply(status=404)
        headers = {"ETag": f'"{hash(body)}"'}
        if hit.headers["If-None-Match"] == headers["ETag"]:
            return Reply(status=304, headers=headers, type="text/plain")
        self.bodies.append(hit.path)
        return Reply(gzip.compress(body.encode()), headers=headers | {"Content-Encoding": "gzip"})

    def reset(self):
        self.bodies.clear()
        self.site.hits.clear()


class Reader:
    def product(self, response):
        name, price = response.css("h1::text").get(), response.css("i::text").get()
        if name:
            yield {"url": response.url, "name": name, "price": price}


class Links(Reader, CrawlSpider):
    name = "links"
    rules = (Rule(LinkExtractor("/list/")), Rule(LinkExtractor("/p/"), "product"))

    async def start(self):
        yield scrapy.Request(f"{self.site}/list/0", dont_filter=True)


class Mapped(Reader, SitemapSpider):
    name, sitemap_rules = "mapped", (("/p/", "product"),)

    def __init__(self, site):
        self.sitemap_urls = [f"{site}/sitemap.xml"]
        super().__init__()


class Run:
    """What one crawl in this process has exported."""

    def __init__(self, crawler):
        self.crawler, self.items = crawler, []
        crawler.signals.connect(self.item_scraped, scrapy.signals.item_scraped)

    def item_scraped(self, item):
        self.items.append(item)

    @property
    def numbers(self):
        return numbers(self.items)

    def stat(self, name):
        return self.crawler.stats.get_value(f"ujin/incremental/{name}", 0)


async def crawl(spider, site, arguments=None, listen=None, **settings):
    run = Run(GuestCrawler(spider, SETTINGS | settings))
    for signal, handler in (listen or {}).items():
        run.crawler.signals.connect(handler, signal)
    await run.crawler.crawl_async(site=site.url, **arguments or {})
    return run


def numbers(items):
    return sorted(int(item["name"].split()[1]) for item in items)

"""A recrawl with UJIN_INCREMENTAL beside a stock spider and Scrapy's cache, and a large store.

Each figure is of one `scrapy crawl` in a process of its own. Requests and bytes are counted by the
site. With the argument `recrawl` or `store`, only that part runs.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path
from random import Random

from tests.support import Reply, Site, read_lines

PRODUCTS, CHANGED, PER_PAGE = 1500, 30, 50
STORED = (10_000, 1_000_000)

SPIDERS = """
import os
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

class Reader:
    def product(self, response):
        name, price = response.css("h1::text").get(), response.css("i::text").get()
        yield {"url": response.url, "name": name, "price": price}

class Links(Reader, CrawlSpider):
    name, start_urls = "links", [os.environ["SHOP"] + "/list/0"]
    rules = [Rule(LinkExtractor("/list/")), Rule(LinkExtractor("/p/"), "product")]

class Mapped(Reader, SitemapSpider):
    name, sitemap_urls = "mapped", [os.environ["SHOP"] + "/sitemap.xml"]
    sitemap_rules = [("/p/", "product")]
"""
SETTINGS = """
SPIDER_MODULES, LOG_LEVEL = ["shop"], "WARNING"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
"""
INCREMENTAL = ['ADDONS={"ujin.Addon": 0}', "UJIN_INCREMENTAL=1"]
CACHE = ["HTTPCACHE_ENABLED=1", "HTTPCACHE_POLICY=scrapy.extensions.httpcache.RFC2616Policy"]
CLIENTS = {
    "stock spider": ("links", []),
    "RFC 2616 cache": ("links", CACHE),
    "incremental": ("links", INCREMENTAL),
    "incremental, by sitemap": ("mapped", INCREMENTAL),
}


class Shop:
    """Products of 8 KB with ETags, lists of them, and a sitemap."""

    def __init__(self, site: Site) -> None:
        self.site, self.prices, self.sent = site, [10] * PRODUCTS, []
        site["*"] = self.answer

    def answer(self, hit) -> Reply:
        _, kind, *number = hit.path.split("/")
        if kind == "p":
            words = Random(number[0]).randbytes(4000).hex(" ", 40)
            body = f"<h1>Item {number[0]}</h1><i>{self.prices[int(number[0])]}</i><p>{words}"
        elif kind == "list":
            first = int(number[0]) * PER_PAGE
            has_next = first + PER_PAGE < len(self.prices)
            body = "".join(f"<a href=/p/{n}>Item</a>" for n in range(first, first + PER_PAGE))
            body += f"<a href=/list/{int(number[0]) + 1}>Next</a>" * has_next
        else:
            entry = "<url><loc>{}/p/{}</loc><lastmod>2024-01-{}</lastmod></url>"
            entries = (entry.format(self.site.url, *pair) for pair in enumerate(self.prices))
            body = f"<urlset>{''.join(entries)}</urlset>"
        headers = {"ETag": f'"{zlib.crc32(body.encode())}"'}
        is_same = hit.headers["If-None-Match"] == headers["ETag"]
        self.sent.append(0 if is_same else len(body))
        return Reply("" if is_same else body, 304 if is_same else 200, headers)

    def crawl(self, folder: Path, spider: str, settings: list[str]) -> str:
        (folder / "shop.py").write_text(SPIDERS)
        (folder / "conf.py").write_text(SETTINGS)
        (folder / "scrapy.cfg").write_text("[settings]\ndefault = conf\n")
        self.sent.clear()
        self.site.hits.clear()
        command = [sys.executable, "-m", "scrapy", "crawl", spider, "-O", "items.jsonl"]
        command += [f"-s{setting}" for setting in settings]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | {"SHOP": self.site.url})
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return (
            f"{len(self.sent)} requests, {sum(self.sent) / 1e6:.2f} MB of bodies,"
            f" {usage.ru_utime + usage.ru_stime:.1f} s of CPU,"
            f" {len(read_lines(folder / 'items.jsonl'))} items, {megabytes:.0f} MB of memory"
        )


def recrawl(shop: Shop) -> None:
    for name, (spider, settings) in CLIENTS.items():
        with tempfile.TemporaryDirectory() as folder:
            shop.prices = [10] * PRODUCTS
            if settings:  # a stock spider's runs are all alike
                print(f"{name}, first run: {shop.crawl(Path(folder), spider, settings)}")
            shop.prices[:: PRODUCTS // CHANGED] = [11] * CHANGED
            print(f"{name}, recrawl: {shop.crawl(Path(folder), spider, settings)}", flush=True)


def fill(path: Path, size: int) -> None:
    """Add made-up pages, each with a response and an item, until there are `size`.

    One item in twenty is found removed by the next run. The others are marked as seen by it.
    """
    body, record = zlib.compress(b"<p>A page"), zlib.compress(json.dumps({"id": 0}).encode())
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT :count)"
    hashed = "printf('%024x', i)"
    with closing(sqlite3.connect(path)) as db, db:
        [(had,)] = db.execute("SELECT count(*) FROM spider_pages")
        values = {"count": size - had, "had": had, "body": body, "record": record}
        for statement in (
            f"{numbers} INSERT INTO spider_pages (state, key, url, status, reached, tried, checked,"
            f" output, items, links, changes, watched, pace) SELECT 1, {hashed},"
            f" 'http://shop.test/' || i, 200, 1, 1, 1, {hashed}, 1, 0, 0, 0, 0.1 FROM n",
            "INSERT INTO spider_responses SELECT id, (SELECT head FROM spider_responses), :body"
            " FROM spider_pages WHERE id > :had",
            "INSERT INTO spider_items (state, key, name, page, seen, unsure, digest, record)"
            " SELECT 1, key, key, key, iif(id % 20, 2, 0), 0, output, :record FROM spider_pages"
            " WHERE id > :had",
        ):
            db.execute(statement, values)


def store(shop: Shop) -> None:
    """A crawl of 102 pages, whose budget ranks all stored pages and whose end reads all items."""
    settings = [*INCREMENTAL, "UJIN_INCREMENTAL_REMOVED=removed.jsonl"]
    shop.prices = [10] * 2 * PER_PAGE
    for size in STORED:
        with tempfile.TemporaryDirectory() as name:
            shop.crawl(folder := Path(name), "links", settings)
            fill(folder / "ujin-data" / "links.db", size)
            began = time.monotonic()
            figures = shop.crawl(folder, "links", [*settings, "UJIN_INCREMENTAL_BUDGET=1000"])
            with (folder / "removed.jsonl").open() as lines:
                removed = sum(1 for _ in lines)
            seconds = time.monotonic() - began
            print(f"{size} stored: {figures}, {removed} removed, {seconds:.0f} s", flush=True)


def main(*parts: str) -> None:
    with Site() as site:
        shop = Shop(site)
        for part in (recrawl, store):
            if part.__name__ in parts or not parts:
                part(shop)


if __name__ == "__main__":
    main(*sys.argv[1:])

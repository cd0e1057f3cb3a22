"""Sweeps of a host that allows 5 requests a second, and answers 429 beyond that.

Then a paced stock spider, before and after three URLs of its site begin to answer 503.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.server import ALLOWANCE, site
from tests.support import Reply, Site

PAGES = 200
SPIDER = """
import scrapy

class Stock(scrapy.Spider):
    name, start_urls = "stock", {urls}

    def parse(self, response):
        pass
"""


def crawl_with_autothrottle(urls: list[str]) -> None:
    """Prints the status of each reply. As ujin does in a sweep, it tries each page once."""
    from scrapy import Spider
    from scrapy.crawler import AsyncCrawlerProcess

    class Stock(Spider):
        name, start_urls, handle_httpstatus_list = "stock", urls, (429,)

        def parse(self, response):
            print(json.dumps({"status": response.status}))

    settings = {"AUTOTHROTTLE_ENABLED": True, "RETRY_ENABLED": False, "LOG_LEVEL": "ERROR"}
    quiet = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = AsyncCrawlerProcess(settings | quiet)
    process.crawl(Stock)
    process.start()


def crawl_with_broken_urls() -> None:
    middleware = json.dumps({"ujin.middlewares.pacing.PacingMiddleware": 950})
    settings = ["TELNETCONSOLE_ENABLED=0", "REMOTE_CONTROL_ENABLED=0"]
    settings += ["CONCURRENT_REQUESTS_PER_DOMAIN=2", f"DOWNLOADER_MIDDLEWARES={middleware}"]
    with Site() as host, tempfile.TemporaryDirectory() as folder:
        host["*"] = Reply("A page", delay=0.1)
        Path(folder, "stock.py").write_text(SPIDER.format(urls=[host(f"/{n}") for n in range(60)]))
        flags = [f"-s{setting}" for setting in settings]
        command = [sys.executable, "-m", "scrapy", "runspider", "stock.py", *flags]
        for label in ("none broken", "three broken", "the next run"):
            host.hits.clear()
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            print(f"60 pages, {label}: {host.hits[-1].at - host.hits[0].at:.1f} s")
            host["/20"] = host["/21"] = host["/22"] = Reply(status=503, delay=0.1)


def main() -> None:
    print(f"{PAGES} targets on a host that allows {ALLOWANCE} requests a second")
    print(f"{'':24}{'refused':>9}{'allowance used':>16}")
    with site() as port, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "targets.yaml")
        urls = [f"http://127.0.0.1:{port}/limited/{n}" for n in range(PAGES)]
        file.write_text(json.dumps({"rate": 1000, "targets": [{"http": {"url": u}} for u in urls]}))
        sweep = ["ujin", "sweep", file, "--json"]
        commands = {"ujin, from nothing": sweep, "ujin, after a restart": sweep}
        for label, command in (commands | {"AutoThrottle": ["benchmarks.pacing", *urls]}).items():
            began = time.monotonic()
            done = subprocess.run(
                [sys.executable, "-m", *command], capture_output=True, check=False
            )
            seconds = time.monotonic() - began
            statuses = [json.loads(line)["status"] for line in done.stdout.splitlines()]
            used = statuses.count(200) / seconds / ALLOWANCE
            print(f"{label:24}{statuses.count(429) / len(statuses):9.1%}{used:16.0%}")
    crawl_with_broken_urls()


if __name__ == "__main__":
    crawl_with_autothrottle(sys.argv[1:]) if sys.argv[1:] else main()

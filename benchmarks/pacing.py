"""Sweeps of a host that allows 5 requests a second, and answers 429 beyond that."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.server import ALLOWANCE, site

PAGES = 200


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


if __name__ == "__main__":
    crawl_with_autothrottle(sys.argv[1:]) if sys.argv[1:] else main()

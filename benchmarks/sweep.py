"""The CPU that one more unchanged target costs in a sweep, beside stock Scrapy and aiohttp.

Each client fetches FEW and then MANY URLs in a fresh process, and the difference in CPU time is
divided by the difference in number, which cancels start-up. ujin's time includes reading the
targets file, pacing, and loading and storing state. It runs as `ujin sweep`, and as `scrapy crawl`.
"""

import asyncio
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.server import HOSTS, site

FEW, MANY, CONCURRENCY, RUNS = 200, 3200, 16, 3
HEADERS = {"If-None-Match": '"1"'}


def fetch_with_aiohttp(urls: list[str]) -> None:
    import aiohttp

    async def main() -> None:
        pending = iter(urls)

        async def work(session: aiohttp.ClientSession) -> None:
            for url in pending:
                async with session.get(url, headers=HEADERS, raise_for_status=True) as reply:
                    await reply.read()

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(work(session) for _ in range(CONCURRENCY)))

    asyncio.run(main())


def fetch_with_scrapy(urls: list[str]) -> None:
    from scrapy import Request, Spider
    from scrapy.crawler import AsyncCrawlerProcess

    fetched = []

    class Stock(Spider):
        name, handle_httpstatus_list = "stock", (304,)

        async def start(self):
            for url in urls:
                yield Request(url, headers=HEADERS)

        def parse(self, response):
            fetched.append(response.status)

    quiet = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = AsyncCrawlerProcess(quiet | {"CONCURRENT_REQUESTS": CONCURRENCY})
    process.crawl(Stock)
    process.start()
    assert len(fetched) == len(urls)


def cpu_of(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", *map(str, command)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(folder: Path, port: int, path: str) -> dict[str, float]:
    files = []
    for count in (FEW, MANY):
        urls = [f"http://{HOSTS[n % len(HOSTS)]}:{port}/{path}/{n}" for n in range(count)]
        pace = {"rate": 1e6, "burst": 1e6, "concurrency": CONCURRENCY}
        files.append(folder / f"{path}-{count}.yaml")
        files[-1].write_text(json.dumps(pace | {"targets": [{"http": {"url": u}} for u in urls]}))
        cpu_of("ujin", "sweep", files[-1])  # the first polls, which store the baselines
    clients = {name: f"benchmarks.sweep {name} {{}}" for name in ("aiohttp", "scrapy")}
    clients |= {"sweep": "ujin sweep {}", "crawl": "scrapy crawl poll -L ERROR -a targets={}"}
    samples: dict[str, list[float]] = {}
    for _ in range(RUNS):
        for name, command in clients.items():
            few, many = (cpu_of(*(word.format(file) for word in command.split())) for file in files)
            samples.setdefault(name, []).append((many - few) / (MANY - FEW) * 1e6)
    return {name: statistics.median(costs) for name, costs in samples.items()}


def main() -> None:
    print(f"CPU per unchanged target, in µs (median of {RUNS})")
    print(f"{'':16}  aiohttp   Scrapy    sweep    crawl  Scrapy ÷ sweep  ÷ crawl")
    with site() as port, tempfile.TemporaryDirectory() as folder:
        for label, path in (("304", "tagged"), ("50 KB, no ETag", "plain")):
            _, stock, sweep, crawl = costs = measure(Path(folder), port, path).values()
            columns = "".join(f"{cost:9.0f}" for cost in costs)
            print(f"{label:16}{columns}{stock / sweep:16.2f}{stock / crawl:9.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        targets = json.loads(Path(sys.argv[2]).read_text())["targets"]
        globals()[f"fetch_with_{sys.argv[1]}"]([target["http"]["url"] for target in targets])
    else:
        main()

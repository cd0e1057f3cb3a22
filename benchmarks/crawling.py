"""`ujin crawl` on a generated site of 10,000 pages: what it fetches, and its memory as it goes."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter

from tests.maze import TOPIC, is_relevant, maze
from tests.processes import megabytes
from tests.support import Site

SIZE = 10_000


def crawl(site, *flags):
    """The number of each page, and the memory of the crawling process after each 2,000."""
    command = [sys.executable, "-m", "ujin", "crawl", site("/p/0"), "--max-depth", "999", *flags]
    urls, memory = [], []
    site.hits.clear()
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        for line in process.stdout:
            urls.append(json.loads(line)["url"])
            if len(urls) % 2000 == 0:
                memory.append(round(megabytes([process.pid])))
        process.wait()
    return [int(found[1]) for url in urls if (found := re.search(r"/p/(\d+)", url))], memory


def main():
    with Site() as site:
        site["*"] = maze(SIZE)
        for strategy in ("breadth_first", "best_first"):
            numbers, _ = crawl(
                site, "--max-pages", "50", "--keywords", TOPIC, "--strategy", strategy
            )
            print(f"{strategy}: {sum(map(is_relevant, numbers))} relevant pages in 50")
        began = time.monotonic()
        numbers, memory = crawl(site, "--max-pages", "20000")
        hits = Counter(
            hit.path.partition("?")[0] if "/p/" in hit.path else hit.path for hit in site.hits
        )
        trapped = sum(path.startswith(("/calendar", "/deep")) for path in hits)
        print(f"{len(numbers)} of {SIZE} pages in {time.monotonic() - began:.0f} s; MB: {memory}")
        print(f"fetched twice: {sum(n > 1 for n in hits.values())}; in traps: {trapped};", end=" ")
        print(f"against robots.txt: {sum(path.startswith('/private') for path in hits)}")


if __name__ == "__main__":
    main()

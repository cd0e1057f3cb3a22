"""`ujin crawl` on a generated site of 10,000 pages: what it fetches, and its memory as it goes.

Then the CPU of a crawl into a folder, and of its recrawl, counted in parses of each page by lxml.
The argument is the folder of a site that has an index.html, such as Debian's python3.11-doc.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

from lxml import html

from tests.maze import TOPIC, is_relevant, maze
from tests.processes import megabytes
from tests.support import Reply, Site

SIZE = 10_000
PYTHON_DOCS = "/usr/share/doc/python3.11/html"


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


def into_a_folder(root, max_pages=10_000):
    bodies = {}

    def serve(hit):
        file = root / unquote(hit.path).strip("/")
        if file.suffix != ".html" or not file.is_file():
            return Reply(status=404)
        if hit.headers["If-None-Match"]:
            return Reply(status=304)
        bodies[file] = file.read_bytes()
        return Reply(bodies[file], headers={"ETag": '"1"'})

    def parse_all():
        began = time.process_time()
        for body in pages:
            html.fromstring(body)
        return time.process_time() - began

    def children_cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with Site() as site, tempfile.TemporaryDirectory() as folder:
        site["*"], pages = serve, []
        command = [sys.executable, "-m", "ujin", "crawl", site("/index.html"), "-o", "docs"]
        for label in ("a crawl into a folder", "its recrawl"):
            bodies.clear()
            before = children_cpu()
            bounds = "--max-pages", str(max_pages), "--max-depth", "99"
            subprocess.run([*command, *bounds], cwd=folder, capture_output=True, check=True)
            cpu, pages = children_cpu() - before, pages or list(bodies.values())
            parses = cpu / sorted(parse_all() for _ in range(3))[1]
            print(f"{label}: {len(bodies)} of {len(pages)} pages downloaded;", end=" ")
            print(f"{cpu:.1f} CPU s, or {parses:.1f} parses a page")


if __name__ == "__main__":
    main()
    if (docs := Path(sys.argv[1] if sys.argv[1:] else PYTHON_DOCS)).is_dir():
        into_a_folder(docs)
    else:
        print(f"{docs} is missing; install python3.11-doc, or give `make bench` a SITE=FOLDER")

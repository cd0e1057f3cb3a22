"""The CPU of seven modes of one page, counted in parses of that page by lxml.

The argument is a folder of *.html files in UTF-8. With none, the pages are made up.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lxml import html

from ujin import extract
from ujin.runtime.workers import CORES

MODES = ["links", "structured", "tables", "images", "metadata", "feeds", "contacts"]
RUNS = 3

_CARD = (
    "<div class='card'><div><span><a href='/s/{0}'>Story {0} of the harbour bridge and its repair"
    "</a></span></div><p>A line about it, with <b>some</b> <i>markup</i>.</p></div>"
)
_MADE_UP = "<title>News</title><main>" + "".join(map(_CARD.format, range(1000)))


def serve_pages(pages: list[bytes]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            body = pages[int(self.path[1:])]
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def cpu_of(pid: int) -> float:
    """Of a process and its children, in seconds. This needs Linux."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + sum(
        map(cpu_of, children)
    )


def cost(work: Callable[[int], object], count: int, clock: Callable[[], float]) -> float:
    began = clock()
    for number in range(count):
        work(number)
    return (clock() - began) / count * 1000


def main(folder: str | None = None) -> None:
    files = sorted(Path(folder).glob("*.html")) if folder else []
    pages = [file.read_bytes() for file in files] or [f"{_MADE_UP}{n}".encode() for n in range(50)]
    texts, site = [page.decode() for page in pages], serve_pages(pages)
    functions = [getattr(extract, f"extract_{mode}") for mode in MODES]
    with tempfile.TemporaryDirectory() as home:
        service = subprocess.Popen(
            [sys.executable, "-m", "ujin", "scrape-serve", "--port", "0"],
            cwd=home,
            env=os.environ | {"UJIN_ALLOW_LOOPBACK_TARGETS": "1"},
            stderr=subprocess.PIPE,
            text=True,
        )
        port = int(next(m[1] for line in service.stderr if (m := re.search(r":(\d+);", line))))

        def ask(path: str, body: dict | None = None) -> float:
            began, connection = time.monotonic(), HTTPConnection("127.0.0.1", port)
            headers = {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            assert connection.getresponse().read().startswith((b'{"url"', b'{"ok"'))
            connection.close()
            return time.monotonic() - began

        def scrape(number: int, modes: list[str] = MODES) -> float:
            url = f"http://127.0.0.1:{site.server_port}/{number}"
            return ask("/scrape", {"url": url, "modes": modes, "force_refresh": True})

        ways = {
            "one parse": (lambda n: html.fromstring(pages[n]), time.process_time),
            "as functions": (
                lambda n: [f(texts[n], "http://a/") for f in functions],
                time.process_time,
            ),
            "through the service": (scrape, partial(cpu_of, service.pid)),
        }
        try:
            runs = [
                [cost(work, len(pages), clock) for work, clock in ways.values()]
                for _ in range(RUNS + 1)
            ]
            costs = [sorted(column)[RUNS // 2] for column in zip(*runs[1:], strict=True)]
            print(f"Seven modes of {len(pages)} pages: CPU per page (median of {RUNS})")
            for name, each in zip(ways, costs, strict=True):
                print(f"{name:22}{each:7.1f} ms{each / costs[0]:7.1f} parses")
            under_load(
                partial(scrape, modes=["article"]), len(pages), partial(ask, "/health"), service.pid
            )
        finally:
            service.terminate()
            service.wait()


def under_load(
    scrape: Callable[[int], float], count: int, health: Callable[[], float], pid: int
) -> None:
    began, before, waits = time.monotonic(), cpu_of(pid), []
    with ThreadPoolExecutor(4 * CORES) as clients:
        scrapes = [clients.submit(scrape, number % count) for number in range(2 * count)]
        while not scrapes[-1].done():
            waits.append(health())
            time.sleep(0.02)
    cores, waits = (cpu_of(pid) - before) / (time.monotonic() - began), sorted(waits)
    middle, worst = waits[len(waits) // 2] * 1000, waits[-1] * 1000
    print(
        f"Articles under load: {cores:.1f} of {CORES} cores busy; "
        f"/health takes {middle:.0f} ms, and at worst {worst:.0f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

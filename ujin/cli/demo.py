"""`ujin demo`: serves a small shop on loopback that changes as it is polled, and watches it."""

import asyncio
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ujin.cli import running
from ujin.cli.output import out, table
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources
from ujin.store import MEMORY
from ujin.utils.values import duration

_TARGETS = """
defaults: {base: 1, min: 0.5, max: 10}
targets:
  - site: {key: shop, url: "ORIGIN/shop", exclude: [.advert]}
  - rss:  {key: news, url: "ORIGIN/news"}
  - api:  {key: stock, url: "ORIGIN/stock"}
  - site: {key: about, url: "ORIGIN/about"}
"""
_STORIES = ["We are open", "Teapots are back"]
_MAX_SECS = 60


def _shop(hit: int) -> str:
    price = "19.99" if hit < 4 else "17.49"
    return (
        f"<html><body><p class='advert'>Advert no. {hit}</p><h1>The kettle shop</h1>"
        f"<ul><li>Kettle: €{price}</li><li>Teapot: €12.00</li></ul></body></html>"
    )


def _news(hit: int) -> str:
    stories = reversed(list(enumerate(_STORIES[: 1 + (hit >= 3)], 1)))
    items = "".join(f"<item><title>{s}</title><link>/news/{n}</link></item>" for n, s in stories)
    return f"<rss version='2.0'><channel><title>Shop news</title>{items}</channel></rss>"


def _stock(hit: int) -> str:
    """Return the stock, in an order that alternates to show that order is not a change."""
    records = [
        {"id": 1, "name": "Kettle", "left": 9},
        {"id": 2, "name": "Teapot", "left": 30 - hit},
    ]
    return json.dumps(records if hit % 2 else records[::-1])


def _about(hit: int) -> str:
    return f"<html><body><p>Since 1921.</p><script>nonce = {hit}</script></body></html>"


_PAGES = {
    "/shop": ("text/html", _shop),
    "/news": ("application/rss+xml", _news),
    "/stock": ("application/json", _stock),
    "/about": ("text/html", _about),
}


@contextmanager
def serving(answer: Callable[[str], tuple[str, str] | None]) -> Iterator[str]:
    """Serve a site on loopback and yield its origin. `answer` maps a path to (type, text)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (page := answer(self.path)) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", f"{page[0]}; charset=utf-8")
            self.send_header("Content-Length", str(len(body := page[1].encode())))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *args: Any) -> None:
            pass

    # A proxy from the environment could not reach this server.
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_demo() -> None:
    options = running.start()
    hits: Counter[str] = Counter()
    poller, stop = Poller(Resources.learning(MEMORY, options)), asyncio.Event()

    def answer(path: str) -> tuple[str, str] | None:
        hits[path] += 1
        return (_PAGES[path][0], _PAGES[path][1](hits[path])) if path in _PAGES else None

    def stop_after_the_script(*_: object) -> None:
        if hits["/shop"] >= 4 and hits["/news"] >= 3 and hits["/about"] >= 3:
            stop.set()

    async def main() -> None:
        asyncio.get_running_loop().call_later(_MAX_SECS, stop.set)
        poller.listeners += [running.log_news, stop_after_the_script]
        async with poller.open():
            await poller.load(parse_targets(_TARGETS.replace("ORIGIN", origin), "demo", options))
            await poller.run(stop)

    with serving(answer) as origin:
        out.print(f"Watching a shop at {origin}. Its advert changes on every visit.\n")
        running.run(main, graceful=stop.set)
    out.print()
    rows = []
    for target in poller.target_set.targets.values():
        intervals = map(duration, (target.interval.base, target.interval.current))
        rows.append([target.key, target.polls, max(0, target.changes - 1), *intervals])
    table(["target", "polls", "changes", "first interval", "learned interval"], rows)
    out.print("\nBusy targets speed up and quiet ones back off. Next: ujin init")

"""Loopback sites, and ways to run the real programs."""

import json
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from websockets.sync.client import connect

from tests import forks
from ujin import PollEngine
from ujin.adapt import TokenBucket

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"


@dataclass
class Reply:
    body: Any = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    type: str = "text/html; charset=utf-8"
    delay: float = 0


@dataclass
class Hit:
    method: str
    path: str
    headers: Any
    body: bytes
    at: float

    def json(self):
        return json.loads(self.body)


class Site:
    """`site["/path"]` is a `Reply`, a body, JSON data, or a function from a `Hit` to one."""

    def __init__(self, host="127.0.0.1", tls=None, port=0):
        self.host, self.pages, self.hits = host, {}, []
        self.active = self.most_active = 0
        self._lock, self._closing = threading.Lock(), threading.Event()
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = site._answer(Hit(self.command, self.path, self.headers, body, time.time()))
                streams = not isinstance(reply.body, bytes)
                length = {"Connection": "close"} if streams else {"Content-Length": len(reply.body)}
                headers = {"Content-Type": reply.type} | length
                self.send_response(reply.status)
                for name, value in (headers | reply.headers).items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()
                for chunk in reply.body if streams else [reply.body]:
                    if site._closing.is_set():
                        break
                    self.wfile.write(chunk)

            do_POST = do_PUT = do_GET

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, request, client_address):
                if not isinstance(sys.exception(), OSError):
                    super().handle_error(request, client_address)

        self._server = Server((host, port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self._server.server_port}"

    def _answer(self, hit):
        with self._lock:
            self.hits.append(hit)
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        page = self.pages.get(hit.path, self.pages.get("*", Reply("Not found", 404)))
        page = page(hit) if callable(page) else page
        reply = Reply(**vars(page)) if isinstance(page, Reply) else Reply(page)
        if isinstance(reply.body, dict | list):
            reply.body, reply.type = json.dumps(reply.body), "application/json"
        reply.body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self._closing.wait(reply.delay)
        with self._lock:
            self.active -= 1
        return reply

    def __setitem__(self, path, page):
        self.pages[path] = page

    def __call__(self, path="/"):
        return self.url + path

    def got(self, path):
        return [hit for hit in self.hits if hit.path == path]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def many_sites(count):
    """Each on a host of its own. One thread listens for them all."""
    sites, stop = [Site(f"127.0.1.{n + 1}") for n in range(count)], threading.Event()

    def listen():
        with selectors.DefaultSelector() as selector:
            for site in sites:
                selector.register(site._server, selectors.EVENT_READ)
            while not stop.is_set():
                for key, _ in selector.select(0.05):
                    key.fileobj.handle_request()

    (thread := threading.Thread(target=listen)).start()
    try:
        yield sites
    finally:
        stop.set()
        thread.join()
        for site in sites:
            site._server.server_close()


class Process:
    """`python -m ARGS` in the background. Its other attributes are those of `Popen`."""

    def __init__(self, args, log, **options):
        self.log, self._process = log, forks.start(args, log, log, **options)

    def __getattr__(self, name):
        return getattr(self._process, name)

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, text, count=1):
        until(lambda: self.output.count(text) >= count or self.poll() is not None, self.log)
        assert self.output.count(text) >= count, self.output

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.wait()


class Service:
    """A running `ujin api` or `ujin jobs-serve`."""

    def __init__(self, process):
        process.wait_for("serving on")
        self.process = process
        self.port = int(re.search(r"serving on http://\S+:(\d+)", process.output)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def ask(self, method, path, body=None, headers=None, source="127.0.0.1"):
        """The status, and the body as JSON if it is that."""
        data = json.dumps(body) if isinstance(body, dict) else body
        with closing(HTTPConnection("127.0.0.1", self.port, 50, (source, 0))) as connection:
            sent = {"Content-Type": "application/json", **(headers or {})}
            connection.request(method, path, data, sent)
            reply = connection.getresponse()
            is_json = reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read().decode()

    def __call__(self, method, path, body=None, status=200, **options):
        got, reply = self.ask(method, path, body, **options)
        assert got == status, (reply, self.process.output)
        return reply

    def get(self, path, **options):
        return self("GET", path, **options)

    def post(self, path, body=None, **options):
        return self("POST", path, body, **options)

    def listen(self, path, **options):
        return connect(f"ws://127.0.0.1:{self.port}{path}", proxy=None, **options)

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0
        assert "Traceback" not in self.process.output, self.process.output


def part(kind, **config):
    return {"kind": kind, "config": config}


def job(source, *sinks, **keys):
    """A job that is polled only when a test says so."""
    return {"name": "test", "enabled": False, "source": source, "sinks": list(sinks), **keys}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


class Clock:
    """Simulated time, which passes only in `sleep`."""

    def __init__(self, now=1_700_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds


def until(condition, log=None, timeout=60):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, log.read_text() if log else "timed out"
        time.sleep(0.02)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*args, code=0, **kwargs):
    """Run `python -m ARGS` to its end."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        process = forks.start(args, *files, **kwargs)
        try:
            ended = process.wait(100)
        finally:
            process.kill()
        done = subprocess.CompletedProcess(args, ended, *(file.read_text() for file in files))
    assert done.returncode == code, done.stdout + done.stderr
    return done


def ujin(*args, code=0, **kwargs):
    done = run("ujin", *args, code=code, **kwargs)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def write_targets(*targets, **top):
    Path("targets.yaml").write_text(json.dumps({"rate": 1000, **top, "targets": targets}))
    return "targets.yaml"


def sweep(*flags, code=0):
    """The rows of `ujin sweep targets.yaml --json`, by key."""
    lines = ujin("sweep", "targets.yaml", "--json", *flags, code=code).stdout.splitlines()
    return {row["key"]: row for row in map(json.loads, lines)}


def read_lines(path):
    with suppress(FileNotFoundError):
        return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]
    return []


def make_engine(**options):
    return PollEngine(**{"token_bucket": TokenBucket(10_000, 10_000), **options})


async def watch(site, pollable, *versions):
    """Serve each version at the site's root in turn, and return the result of polling it."""
    async with make_engine() as engine:
        target, results = engine.add(pollable), []
        for version in versions:
            site["/"] = version
            results.append(await engine.poll_once(target))
    return results


def outcomes(results):
    return [result.outcome for result in results]


def headlines(*numbers):
    """A page with a story for each number."""
    story = "<h2><a href='/story/{0}'>Harbour bridge number {0} reopens after repairs</a></h2>"
    return f"<main>{''.join(map(story.format, numbers))}</main>"


def sitemap(*paths, root="urlset"):
    tag = "url" if root == "urlset" else "sitemap"
    items = "".join(f"<{tag}><loc>{path}</loc></{tag}>" for path in paths)
    body = f"<{root} xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{items}</{root}>"
    return Reply(body, type="application/xml")


def feed(*entries):
    """RSS, from entries given as titles or as the markup inside an item."""
    simple = "<title>{0}</title><link>https://example.com/{0}</link><guid>id-{0}</guid>"
    items = "".join(f"<item>{e if '<' in e else simple.format(e)}</item>" for e in entries)
    body = f"<rss version='2.0'><channel><title>News</title>{items}</channel></rss>"
    return Reply(body, type="application/rss+xml")

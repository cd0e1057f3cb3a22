"""For the soak: sites that fail in every way, and a ujin whose clock can be set from outside."""

import gzip
import json
import mmap
import socket
import ssl
import struct
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random

import trustme

FAULTS = ("reset", "stall", "bad TLS", "garbage", "garbled body", "cut short", "500")
#: Replies that look sound. A webhook gets none of them, since it takes any 2xx for a success.
DISGUISED = ("cut gzip", "cut with no length", "206", "login", "maintenance", "202", "empty")
STALL_SECS, ENTRY_SECS, WINDOW = 3, 2, 100
#: The price and the stock change once in this many entries.
ENTRIES_PER_VERSION = 5

TERMS = "".join(
    f"<p>Clause {n}: the harbour is closed to barges on day {n}.</p>" for n in range(20)
)
SIGN_IN = b"<html><title>Sign in</title><form><input name=u><input type=password></form></html>"
MAINTENANCE = b"<html><body><h1>Back soon</h1><p>We are down for maintenance.</p></body></html>"


def price_page(version: int) -> str:
    return f"<html><body><main>{TERMS}<p>Price: {100_000 + version}.99</p></main></body></html>"


def stock(version: int) -> list[dict[str, object]]:
    return [{"id": n, "name": f"Barge {n}", "left": version} for n in range(20)]


class Town:
    """On each host: a feed that gains an entry every two seconds, a price, stock and a webhook."""

    def __init__(self, hosts: int) -> None:
        self.share, self.faults, self.ended = 0.15, Counter[str](), float("inf")
        #: The ids of the events that have brought each job each entry.
        self.received = defaultdict[tuple[str, str], set[str]](set)
        #: The events of the jobs that watch a price or the stock, by id, in order of arrival.
        self.changes: dict[str, dict] = {}
        self._dice, self._began = Random(11), time.monotonic()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("another.test").configure_cert(tls)
        self.origins = [self._serve(f"127.0.0.{n + 1}") for n in range(hosts)]
        self._impostor = self._serve("127.0.0.1", tls).replace("http", "https")

    @property
    def entries(self) -> int:
        return 1 + int((min(time.monotonic(), self.ended) - self._began) / ENTRY_SECS)

    @property
    def version(self) -> int:
        return self.entries // ENTRIES_PER_VERSION

    def _serve(self, host: str, tls: ssl.SSLContext | None = None) -> str:
        town = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(OSError):
                    town._answer(self)

            do_POST = do_GET

        server = ThreadingHTTPServer((host, 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://{host}:{server.server_port}"

    def _answer(self, request: BaseHTTPRequestHandler) -> None:
        sent = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if request.path.startswith("/login"):
            request.wfile.write(_reply("200 OK", SIGN_IN))
            return
        faults = FAULTS if sent else FAULTS + DISGUISED
        fault = self._dice.choice(faults) if self._dice.random() < self.share else "none"
        # To those two, a webhook's reply would be a refusal for good, and a success.
        fault = "500" if sent and fault in ("bad TLS", "garbled body") else fault
        self.faults[fault] += 1
        if sent and fault in ("none", "cut short"):
            self._receive(json.loads(sent))
        body = b"ok" if sent else self._body(request.path).encode()
        if fault == "reset":
            request.connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            request.connection.close()
        elif fault == "stall":
            time.sleep(STALL_SECS)
        elif fault == "garbage":
            request.wfile.write(self._dice.randbytes(2000))
        else:
            request.wfile.write(self._spoil(fault, body))

    def _receive(self, event: dict) -> None:
        if "event" in event:  # a notice, since a jump of the clock makes any wait look long
            return
        if event["job_id"].startswith(("price", "stock")):
            self.changes.setdefault(event["id"], event)
        for entry in entries_of(event):
            self.received[entry].add(event["id"])

    def _spoil(self, fault: str, body: bytes) -> bytes:
        packed, cut = gzip.compress(body), self._dice.uniform(0.05, 0.98)
        part = body[: int(cut * len(body))]
        return {
            "none": _reply("200 OK", body),
            "bad TLS": _reply(f"302 Found\r\nLocation: {self._impostor}/", b""),
            "garbled body": _reply("200 OK", self._dice.randbytes(5000)),
            "cut short": _reply("200 OK", body + b" " * 99)[:-99],
            "500": _reply("500 Oops", body),
            "cut gzip": _reply(
                "200 OK\r\nContent-Encoding: gzip", packed[: int(cut * len(packed))]
            ),
            "cut with no length": b"HTTP/1.0 200 OK\r\n\r\n" + part,
            "206": _reply("206 Partial Content", part),
            "login": _reply("302 Found\r\nLocation: /login?next=/", b""),
            "maintenance": _reply("200 OK", MAINTENANCE),
            "202": _reply("202 Accepted", b'{"error": "try again"}'),
            "empty": _reply("200 OK", b"[]" if body.startswith(b"[") else b""),
        }[fault]

    def _body(self, path: str) -> str:
        if path == "/price":
            return price_page(self.version)
        if path == "/stock":
            return json.dumps(stock(self.version))
        numbers = range(self.entries)[::-1][:WINDOW]
        if path != "/feed":
            story = "<h2><a href=/{0}>Harbour bridge number {0} reopens after repairs</a></h2>"
            return f"<html><title>{path}</title><main>{''.join(map(story.format, numbers))}</main>"
        item = "<item><title>Story {0}</title><link>/{0}</link><guid>{0}</guid></item>"
        return f"<rss version='2.0'><channel>{''.join(map(item.format, numbers))}</channel></rss>"


def _reply(head: str, body: bytes) -> bytes:
    return f"HTTP/1.0 {head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def entries_of(event: dict) -> list[tuple[str, str]]:
    """The feed entries in an event, each as the job or the followed source, and its number."""
    job, payload = event["job_id"], event["payload"]
    if job == "watchlist":
        return [(item["source"], item["url"].rpartition("/")[2]) for item in payload]
    urls = payload["new_urls"] if job.startswith("feed") else []
    return [(job, url.rpartition("/")[2]) for url in urls]


def set_clock(folder: Path, ahead: float) -> None:
    with (folder / "clock").open("r+b" if (folder / "clock").exists() else "wb") as file:
        file.write(struct.pack("d", ahead))


if __name__ == "__main__":
    with Path("clock").open("rb") as clock:
        offset, real = mmap.mmap(clock.fileno(), 8, prot=mmap.PROT_READ), time.time
    time.time = lambda: real() + struct.unpack("d", offset)[0]

    from ujin.cli import main

    main()

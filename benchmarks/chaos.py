"""For the soak: sites that fail in every way, and a ujin whose clock can be set from outside."""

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
STALL_SECS, ENTRY_SECS, WINDOW = 3, 2, 100


class Town:
    """On each host a feed that gains an entry every two seconds, a page, and a webhook."""

    def __init__(self, hosts: int) -> None:
        self.share, self.faults, self.ended = 0.15, Counter[str](), float("inf")
        #: The ids of the events that have brought each job each entry.
        self.received = defaultdict[tuple[str, str], set[str]](set)
        self._dice, self._began = Random(11), time.monotonic()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("another.test").configure_cert(tls)
        self.origins = [self._serve(f"127.0.0.{n + 1}") for n in range(hosts)]
        self._impostor = self._serve("127.0.0.1", tls).replace("http", "https")

    @property
    def entries(self) -> int:
        return 1 + int((min(time.monotonic(), self.ended) - self._began) / ENTRY_SECS)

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
        fault = self._dice.choice(FAULTS) if self._dice.random() < self.share else "none"
        # To those two, a webhook's reply would be a refusal for good, and a success.
        fault = "500" if sent and fault in ("bad TLS", "garbled body") else fault
        self.faults[fault] += 1
        if sent and fault in ("none", "cut short"):
            event = json.loads(sent)
            for url in event["payload"]["new_urls"]:
                self.received[event["job_id"], url.rpartition("/")[2]].add(event["id"])
        head, body = "200 OK", b"ok" if sent else self._body(request.path).encode()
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
            heads = {"bad TLS": f"302 Found\r\nLocation: {self._impostor}/", "500": "500 Oops"}
            body = self._dice.randbytes(5000) if fault == "garbled body" else body
            length = len(body) + 99 * (fault == "cut short")
            head = f"HTTP/1.0 {heads.get(fault, head)}\r\nContent-Length: {length}\r\n\r\n"
            request.wfile.write(head.encode() + body)

    def _body(self, path: str) -> str:
        numbers = range(self.entries)[::-1][:WINDOW]
        if path != "/feed":
            story = "<h2><a href=/{0}>Harbour bridge number {0} reopens after repairs</a></h2>"
            return f"<html><title>{path}</title><main>{''.join(map(story.format, numbers))}</main>"
        item = "<item><title>Story {0}</title><link>/{0}</link><guid>{0}</guid></item>"
        return f"<rss version='2.0'><channel>{''.join(map(item.format, numbers))}</channel></rss>"


def set_clock(folder: Path, ahead: float) -> None:
    with (folder / "clock").open("r+b" if (folder / "clock").exists() else "wb") as file:
        file.write(struct.pack("d", ahead))


if __name__ == "__main__":
    with Path("clock").open("rb") as clock:
        offset, real = mmap.mmap(clock.fileno(), 8, prot=mmap.PROT_READ), time.time
    time.time = lambda: real() + struct.unpack("d", offset)[0]

    from ujin.cli import main

    main()

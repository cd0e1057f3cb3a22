"""The site that benchmarks poll, in a process of its own so that its CPU is not counted."""

import asyncio
import multiprocessing
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from ujin.adapt import TokenBucket

HOSTS = [f"127.0.0.{number}" for number in range(1, 101)]
ALLOWANCE = 5

_PAGE = "<html><body>" + "<p>A paragraph of a page that does not change.</p>" * 1000


async def _serve(port: int, ready, certificate: str | None) -> None:
    bucket = TokenBucket(ALLOWANCE, ALLOWANCE)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path.startswith("/limited"):
            return web.Response(text="ok", status=200 if bucket.try_acquire() else 429)
        if request.path.startswith("/slow"):
            await asyncio.sleep(0.1)
        if request.path.startswith(("/plain", "/slow")):
            return web.Response(text=_PAGE, content_type="text/html")
        if request.path.startswith("/changing"):
            return web.Response(text=f"{_PAGE}<p>{time.time()}", content_type="text/html")
        if "If-None-Match" in request.headers:
            return web.Response(status=304)
        return web.Response(text="<p>Small", content_type="text/html", headers={"ETag": '"1"'})

    loop = asyncio.get_running_loop()
    tls = None
    if certificate:
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)

    async def answer_once(request: web.BaseRequest) -> web.Response:
        (response := await answer(request)).force_close()
        return response

    handler = web.Server(answer_once if tls else answer, access_log=None)
    server = await loop.create_server(handler, HOSTS, port, ssl=tls)
    ready.set()
    await server.serve_forever()


def _main(*args) -> None:
    asyncio.run(_serve(*args))


@contextmanager
def site(certificate: str | None = None) -> Iterator[int]:
    """Serve on each of HOSTS, and yield the port. With TLS, a connection has one request."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ready = multiprocessing.Event()
    process = multiprocessing.Process(target=_main, args=(port, ready, certificate), daemon=True)
    process.start()
    try:
        if not ready.wait(30):
            raise SystemExit("the site did not start: it needs all of 127.0.0.0/8 on loopback")
        yield port
    finally:
        process.terminate()
        process.join()

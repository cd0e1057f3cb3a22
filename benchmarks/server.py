"""The site that benchmarks poll, in a process of its own so that its CPU is not counted."""

import asyncio
import multiprocessing
import ssl
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aiohttp import web

from benchmarks.histories import History
from ujin.adapt import TokenBucket

HOSTS = [f"127.0.0.{number}" for number in range(1, 101)]
ALLOWANCE = 5

_PAGE = "<html><body>" + "<p>A paragraph of a page that does not change.</p>" * 1000


async def _serve(sender, certificate: str | None, histories: Sequence[History]) -> None:
    bucket, asked = TokenBucket(ALLOWANCE, ALLOWANCE), Counter()

    def next_version(number: int) -> web.Response:
        """Give a history's versions in turn, and then backward. Later numbers start further on."""
        start, which = divmod(number, len(histories))
        versions, content_type = histories[which]
        there_and_back = versions + versions[-2:0:-1]
        body = there_and_back[(start + asked[number]) % len(there_and_back)]
        asked[number] += 1
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path.startswith("/history/"):
            return next_version(int(request.path.rpartition("/")[2]))
        if request.path.startswith("/limited"):
            return web.Response(text="ok", status=200 if bucket.try_acquire() else 429)
        if request.path.startswith("/slow"):
            await asyncio.sleep(0.1)
        if request.path.startswith(("/plain", "/slow")):
            return web.Response(text=_PAGE, content_type="text/html")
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
    first = await loop.create_server(handler, HOSTS[0], 0, ssl=tls)
    port = first.sockets[0].getsockname()[1]
    server = await loop.create_server(handler, HOSTS[1:], port, ssl=tls)
    sender.send(port)
    await server.serve_forever()


def _main(*args) -> None:
    asyncio.run(_serve(*args))


@contextmanager
def site(certificate: str | None = None, histories: Sequence[History] = ()) -> Iterator[int]:
    """Serve on each of HOSTS, and yield the port. With TLS, a connection has one request."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = sender, certificate, histories
    process = multiprocessing.Process(target=_main, args=arguments, daemon=True)
    process.start()
    try:
        if not receiver.poll(30):
            raise SystemExit("the site did not start: it needs all of 127.0.0.0/8 on loopback")
        yield receiver.recv()
    finally:
        process.terminate()
        process.join()

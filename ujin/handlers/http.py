"""The HTTP download handler: aiohttp, behind the egress guard and a size limit."""

import asyncio
import os
import socket
import ssl
import time
from base64 import b64decode
from functools import partial
from typing import Any

import aiohttp
from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
)
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.httpobj import urlparse_cached
from yarl import URL

from ujin.handlers.guard import Clearance, EgressGuard, EgressRefused
from ujin.handlers.visit import visit_of
from ujin.options import Options

# The guard's refusal passes through aiohttp as an OSError, so that the next address is tried.
_REFUSED = 10_000


def too_large(limit: int) -> str:
    return f"the response is over {limit} bytes (UJIN_MAX_RESPONSE_BYTES, or DOWNLOAD_MAXSIZE)"


class HttpDownloadHandler(BaseDownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._guard = EgressGuard(Options.load(settings))
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._maxsize = settings.getint("DOWNLOAD_MAXSIZE")
        self._verify = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        bind = settings.get("DOWNLOAD_BIND_ADDRESS")
        self._bind = (bind, 0) if isinstance(bind, str) else bind
        self._pools: dict[tuple[Clearance, Clearance | None], aiohttp.ClientSession] = {}

    async def download_request(self, request: Request) -> Response:
        host = urlparse_cached(request).hostname or ""
        timeout = request.meta.get("download_timeout", self._timeout)
        try:
            async with asyncio.timeout(timeout):
                return await self._download(request, host)
        except TimeoutError:
            raise DownloadTimeoutError(f"{host} timed out after {timeout:g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise _connection_error(error) from None
        except aiohttp.ClientHttpProxyError as error:
            raise DownloadFailedError(f"the proxy answered HTTP {error.status}") from None
        except aiohttp.ClientResponseError as error:  # its own text would quote the URL
            reason = error.message.partition("\n")[0].rstrip(":")
            raise DownloadFailedError(f"{host} sent an invalid reply: {reason}") from None
        except aiohttp.ClientPayloadError:
            raise DownloadFailedError(f"{host} cut its reply short") from None
        except aiohttp.InvalidURL:
            raise DownloadFailedError(f"{host!r} is not a valid host") from None
        except aiohttp.ClientError as error:
            raise DownloadFailedError(f"the connection to {host} failed: {error}") from None

    async def _download(self, request: Request, host: str) -> Response:
        visit = visit_of(request)
        clearance = self._guard.check_name(host, operator=bool(visit and host in visit.trusted))
        headers = [
            (name.decode(), value.decode(errors="surrogateescape"))
            for name, values in request.headers.items()
            for value in values
            if name != b"Proxy-Authorization"
        ]
        route: dict[str, Any] = {}
        first_hop: Clearance | None = clearance
        if request.meta.get("proxy"):
            route = await self._through_proxy(request, host, clearance)
            callers = bool(visit and visit.callers_proxy)
            first_hop = self._guard.check_proxy(route["proxy"].host or "", operator=not callers)
        started = time.monotonic()
        async with self._pool(clearance, first_hop).request(
            request.method,
            # Scrapy has escaped the URL; doing it again would break signed links.
            URL(request.url, encoded=True),
            data=request.body or None,
            headers=headers,
            ssl=self._verify and (visit is None or visit.verify_tls),
            allow_redirects=False,
            **route,
        ) as reply:
            request.meta["download_latency"] = time.monotonic() - started
            body = await _read(reply, request.meta.get("download_maxsize", self._maxsize))
        received = Headers()
        for name, value in reply.raw_headers:
            received.appendlist(name, value)
        kind = responsetypes.from_args(headers=received, url=request.url, body=body)
        return kind(request.url, status=reply.status, headers=received, body=body)

    async def _through_proxy(
        self, request: Request, host: str, clearance: Clearance
    ) -> dict[str, Any]:
        """The proxy does the connecting, so the best that we can do is to look the host up."""
        address = request.meta["proxy"]
        proxy = URL(address if "://" in address else f"http://{address.removeprefix('//')}")
        if self._guard.needs_address(clearance):
            try:
                found = await asyncio.get_running_loop().getaddrinfo(host, None)
            except socket.gaierror:
                found = []  # only the proxy knows the name
            if not found and not clearance.allowlisted:
                raise EgressRefused(f"{host} is not in EGRESS_ALLOWLIST")
            for *_, where in found:
                self._guard.check_address(str(where[0]), clearance)
        if header := request.headers.get("Proxy-Authorization"):
            user, _, password = b64decode(header.split()[-1]).decode("latin-1").partition(":")
            proxy = proxy.with_user(user).with_password(password)
        return {"proxy": proxy}

    def _pool(self, clearance: Clearance, first_hop: Clearance | None) -> aiohttp.ClientSession:
        """A connection that is kept alive is not checked again, so no two clearances share one."""
        if (clearance, first_hop) not in self._pools:
            connector = aiohttp.TCPConnector(
                limit=0,  # pacing sets the limits
                local_addr=self._bind,
                socket_factory=partial(self._open_socket, first_hop) if first_hop else None,
            )
            self._pools[clearance, first_hop] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                timeout=aiohttp.ClientTimeout(),
                max_field_size=64 * 1024,  # real Content-Security-Policy headers pass 8 KiB
            )
        return self._pools[clearance, first_hop]

    def _open_socket(self, clearance: Clearance, info: Any) -> socket.socket:
        # Unlike a resolver, this also sees IP literals, and leaves no time to rebind a name.
        family, kind, protocol, _, address = info
        try:
            self._guard.check_address(address[0], clearance)
        except EgressRefused as refusal:
            raise OSError(_REFUSED, str(refusal)) from None
        return socket.socket(family, kind, protocol)

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()


async def _read(reply: aiohttp.ClientResponse, limit: int) -> bytes:
    has_body = reply.method != "HEAD" and reply.status != 304
    if limit and has_body and (reply.content_length or 0) > limit:
        raise DownloadCancelledError(too_large(limit))
    chunks, size = [], 0
    while chunk := await reply.content.readany():
        size += len(chunk)
        if limit and size > limit:
            raise DownloadCancelledError(too_large(limit))
        chunks.append(chunk)
    return b"".join(chunks)


def _connection_error(error: aiohttp.ClientConnectorError) -> Exception:
    cause, place = error.os_error, f"{error.host}:{error.port}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        place = f"the proxy {place}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is invalid")
        return DownloadFailedError(
            f"the certificate of {error.host} was refused: {reason} (verify_tls: false accepts it)"
        )
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return CannotResolveHostError(f"cannot resolve {error.host}: {cause.strerror}")
    if isinstance(cause, ssl.SSLError):
        return DownloadFailedError(f"the TLS handshake with {place} failed: {cause.reason}")
    if cause.errno == _REFUSED:  # for a host with several addresses, the errors come joined
        return EgressRefused(str(cause).rpartition(f"[Errno {_REFUSED}] ")[2])
    reason = os.strerror(cause.errno) if cause.errno else str(cause)
    return DownloadConnectionRefusedError(f"cannot connect to {place}: {reason}")

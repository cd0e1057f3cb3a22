"""The HTTP download handler: aiohttp, behind the egress guard and a size limit."""

import os
import socket
import ssl
import time
from functools import cached_property, partial
from typing import Any

import aiohttp
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    NotSupported,
)
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import load_object
from yarl import URL

from ujin.handlers.base import ConnectionPlan, GuardedHandler, ProxyFailed, make_response, too_large
from ujin.handlers.guard import Clearance, EgressRefused

# The guard's refusal passes through aiohttp as an OSError, so that the next address is tried.
_REFUSED = 10_000
# OpenSSL's reasons, in its various versions, for a reply that is no TLS at all.
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class HttpDownloadHandler(GuardedHandler):
    """Downloads with aiohttp, unless `meta` has `render` (a renderer) or `impersonate` (curl)."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        bind = crawler.settings.get("DOWNLOAD_BIND_ADDRESS")
        self._bind = (bind, 0) if isinstance(bind, str) else bind
        self._pools: dict[tuple[Clearance, Clearance | None], aiohttp.ClientSession] = {}

    @cached_property
    def _curl(self) -> GuardedHandler:
        try:
            handler: GuardedHandler = load_object("ujin.handlers.curl.CurlDownloadHandler")(
                self.crawler
            )
        except ImportError:
            raise NotSupported("impersonate needs curl_cffi: install ujin's 'web' extra") from None
        return handler

    async def download_request(self, request: Request) -> Response:
        if request.meta.get("render"):
            from ujin.handlers.renderer import RenderDownloadHandler

            return await RenderDownloadHandler.of(self.crawler).download_request(request)
        return await super().download_request(request)

    async def fetch(self, request: Request, plan: ConnectionPlan) -> Response:
        if request.meta.get("impersonate"):
            return await self._curl.fetch(request, plan)
        host = urlparse_cached(request).hostname or ""
        try:
            return await self._download(request, plan)
        except aiohttp.ClientConnectorError as error:
            raise _connection_error(error, plan.proxy) from None
        except aiohttp.ClientHttpProxyError as error:
            kind = ProxyFailed if error.status == 407 else DownloadFailedError
            raise kind(f"the proxy answered HTTP {error.status}") from None
        except aiohttp.ClientResponseError as error:  # its own text would quote the URL
            reason = error.message.partition("\n")[0].rstrip(":")
            raise DownloadFailedError(f"{host} sent an invalid reply: {reason}") from None
        except aiohttp.ClientPayloadError:
            raise DownloadFailedError(f"{host} cut its reply short") from None
        except aiohttp.InvalidURL:
            raise DownloadFailedError(f"{host!r} is not a valid host") from None
        except aiohttp.ClientError as error:
            raise DownloadFailedError(f"the connection to {host} failed: {error}") from None

    async def _download(self, request: Request, plan: ConnectionPlan) -> Response:
        started = time.monotonic()
        async with self._pool(plan.clearance, plan.first_hop).request(
            request.method,
            # Scrapy has escaped the URL; doing it again would break signed links.
            URL(request.url, encoded=True),
            data=request.body or None,
            headers=plan.headers,
            ssl=plan.verify,
            allow_redirects=False,
            proxy=plan.proxy,
        ) as reply:
            request.meta["download_latency"] = time.monotonic() - started
            body = await _read(reply, plan.limit)
        return make_response(request, reply.status, reply.raw_headers, body)

    def _pool(self, clearance: Clearance, first_hop: Clearance | None) -> aiohttp.ClientSession:
        """Return a clearance's own pool, since a kept-alive connection is not checked again."""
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
        # Unlike a resolver, a socket factory sees IP literals, and leaves no time to rebind a name.
        family, kind, protocol, _, address = info
        try:
            self.guard.check_address(address[0], clearance, address[1])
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


def _connection_error(error: aiohttp.ClientConnectorError, proxy: URL | None) -> Exception:
    """Return the Scrapy exception for a failed connection, with a message that says why."""
    cause, place = error.os_error, f"{error.host}:{error.port}"
    if (
        proxy
        and (error.host, error.port) == (proxy.raw_host, proxy.port)
        and cause.errno != _REFUSED
    ):
        reason = os.strerror(cause.errno) if cause.errno and cause.errno > 0 else cause.strerror
        return ProxyFailed(f"cannot connect to the proxy {place}: {reason}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is invalid")
        return DownloadFailedError(
            f"the certificate of {error.host} was refused: {reason} (verify_tls: false accepts it)"
        )
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return CannotResolveHostError(f"cannot resolve {error.host}: {cause.strerror}")
    if isinstance(cause, ssl.SSLError):
        hint = " (the port may speak plain http)" * (cause.reason in _NOT_TLS)
        return DownloadFailedError(f"the TLS handshake with {place} failed: {cause.reason}{hint}")
    if cause.errno == _REFUSED:  # for a host with several addresses, the errors come joined
        return EgressRefused(str(cause).rpartition(f"[Errno {_REFUSED}] ")[2])
    reason = os.strerror(cause.errno) if cause.errno else str(cause)
    return DownloadConnectionRefusedError(f"cannot connect to {place}: {reason}")

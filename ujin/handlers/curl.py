"""The download handler for `impersonate`: curl_cffi, with a browser's TLS fingerprint."""

import os
import time
from ipaddress import ip_address
from typing import Any

from curl_cffi import AsyncSession, CurlError, CurlOpt
from curl_cffi.const import CurlECode
from curl_cffi.curl import CURL_WRITEFUNC_ERROR
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
)
from scrapy.http import Headers, Response
from scrapy.utils.httpobj import urlparse_cached
from yarl import URL

from ujin.handlers.base import ConnectionPlan, GuardedHandler, ProxyFailed, make_response, too_large
from ujin.handlers.guard import Clearance, EgressRefused
from ujin.handlers.lookup import resolve


class CurlDownloadHandler(GuardedHandler):
    """Downloads with curl, pinned to an address that the egress guard has checked.

    curl has no hook on its connections, so the handler resolves the host itself. Each download has
    its own session, since a reused connection would skip the check.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._defaults = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS"))
        self._defaults["User-Agent"] = settings["USER_AGENT"]

    async def fetch(self, request: Request, plan: ConnectionPlan) -> Response:
        host = (plan.proxy.host if plan.proxy else urlparse_cached(request).hostname) or ""
        peer = f"the proxy {host}" if plan.proxy else host
        port = (plan.proxy or URL(request.url, encoded=True)).port
        for address in await self._addresses(host, port, plan.first_hop):
            try:
                return await self._fetch(request, plan, address)
            except CurlError as error:
                if error.code not in (CurlECode.COULDNT_CONNECT, CurlECode.COULDNT_RESOLVE_PROXY):
                    reason = str(error).partition(") ")[2].partition(". See ")[0] or str(error)
                    refused = plan.proxy and "response 407" in reason
                    kind = ProxyFailed if refused else DownloadFailedError
                    raise kind(f"the connection to {peer} failed: {reason}") from None
        raise (ProxyFailed if plan.proxy else DownloadConnectionRefusedError)(
            f"cannot connect to {peer}"
        )

    async def _addresses(
        self, host: str, port: int | None, clearance: Clearance | None
    ) -> list[str | None]:
        """Return the addresses that pass the guard, or `[None]` for the operator's own proxy."""
        if clearance is None:
            return [None]
        addresses, allowed = await resolve(host), list[str | None]()
        for address in addresses:
            try:
                self.guard.check_address(address, clearance, port)
                allowed.append(address)
            except EgressRefused:
                if not allowed and address == addresses[-1]:
                    raise
        return allowed

    async def _fetch(self, request: Request, plan: ConnectionPlan, address: str | None) -> Response:
        body, started_at = bytearray(), time.monotonic()

        def write(chunk: bytes) -> int:
            if not body:
                request.meta["download_latency"] = time.monotonic() - started_at
            body.extend(chunk)
            return CURL_WRITEFUNC_ERROR if 0 < plan.limit < len(body) else len(chunk)

        # Leave decompression to Scrapy's middleware, which limits the decompressed size.
        options: dict[Any, Any] = {CurlOpt.HTTP_CONTENT_DECODING: 0}
        hop = plan.proxy or URL(request.url, encoded=True)
        if address and ":" not in (hop.raw_host or ""):  # an IPv6 address needs no lookup
            pinned = f"[{address}]" if ":" in address else address
            options[CurlOpt.RESOLVE] = [
                f"{name}:{hop.port}:{pinned}" for name in (hop.raw_host, "*")
            ]
        verify: Any = plan.verify and (os.environ.get("SSL_CERT_FILE") or True)
        method: Any = request.method
        session: AsyncSession[Any]
        async with AsyncSession(curl_options=options, trust_env=False) as session:
            try:
                reply = await session.request(
                    method,
                    request.url,
                    data=request.body or None,
                    headers=self._headers(plan),
                    impersonate=request.meta["impersonate"],
                    proxy=str(plan.proxy) if plan.proxy else None,
                    verify=verify,
                    content_callback=write,
                    allow_redirects=False,
                    discard_cookies=True,
                    timeout=None,
                    quote=False,
                )
            except CurlError:
                if 0 < plan.limit < len(body):
                    raise DownloadCancelledError(too_large(plan.limit)) from None
                raise
        if address and ip_address(reply.primary_ip) != ip_address(address):
            raise EgressRefused(f"{hop.host} led to another address than the one that was checked")
        return make_response(request, reply.status_code, reply.headers.raw, bytes(body))

    def _headers(self, plan: ConnectionPlan) -> list[tuple[bytes, bytes]]:
        """Drop Scrapy's default headers, which would replace the impersonated browser's."""
        pairs = [(k.encode(), v.encode(errors="surrogateescape")) for k, v in plan.headers]
        return [(k, v) for k, v in pairs if k != b"Accept-Encoding" and self._defaults.get(k) != v]

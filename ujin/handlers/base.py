"""The base class of ujin's download handlers, and the helpers that they share."""

import asyncio
import socket
from abc import abstractmethod
from base64 import b64decode
from collections.abc import Iterable
from typing import NamedTuple

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import CannotResolveHostError, DownloadFailedError, DownloadTimeoutError
from scrapy.http import Headers, Response, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.httpobj import urlparse_cached
from yarl import URL

from ujin.config.environment import Options
from ujin.handlers.context import context_of
from ujin.handlers.guard import Clearance, EgressGuard, EgressRefused
from ujin.handlers.lookup import resolve


def too_large(limit: int) -> str:
    return f"the response is over {limit} bytes (UJIN_MAX_RESPONSE_BYTES, or DOWNLOAD_MAXSIZE)"


class ProxyFailed(DownloadFailedError):
    """The proxy could not be reached, or refused the login."""


class ConnectionPlan(NamedTuple):
    """How to send one request, as far as the egress guard can decide before connecting."""

    clearance: Clearance
    proxy: URL | None
    #: The check for the address that is dialled. None for the operator's proxy, which needs none.
    first_hop: Clearance | None
    headers: list[tuple[str, str]]
    verify: bool
    limit: int


class GuardedHandler(BaseDownloadHandler):
    """Checks the host's name with the egress guard and applies the timeout, around `fetch`."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        resources = getattr(crawler.spider, "resources", None)
        options = getattr(resources, "options", None)  # a program may pass its own options
        self.options = options if isinstance(options, Options) else Options.load(settings)
        self.guard = EgressGuard(self.options)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._maxsize = settings.getint("DOWNLOAD_MAXSIZE")
        self._verify = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")

    @abstractmethod
    async def fetch(self, request: Request, plan: ConnectionPlan) -> Response: ...

    async def download_request(self, request: Request) -> Response:
        host, timeout = urlparse_cached(request).hostname or "", self.timeout(request)
        try:
            async with asyncio.timeout(timeout):
                return await self.fetch(request, await self.plan(request))
        except TimeoutError:
            raise DownloadTimeoutError(f"{host} timed out after {timeout:g} s") from None

    def timeout(self, request: Request) -> float:
        return float(request.meta.get("download_timeout", self._timeout))

    async def plan(self, request: Request) -> ConnectionPlan:
        host = urlparse_cached(request).hostname or ""
        if context := context_of(request):
            context.reached = request.url
        clearance = self.guard.check_name(host, operator=bool(context and host in context.trusted))
        headers = [
            (name.decode(), value.decode(errors="surrogateescape"))
            for name, values in dict.items(request.headers)  # its own `items` is much slower
            for value in values
            if name != b"Proxy-Authorization"
        ]
        verify = self._verify and (context is None or context.verify_tls)
        limit = request.meta.get("download_maxsize", self._maxsize)
        if not request.meta.get("proxy"):
            return ConnectionPlan(clearance, None, clearance, headers, verify, limit)
        await check_by_lookup(self.guard, host, clearance)
        proxy = _proxy_of(request)
        operator = not (context and context.callers_proxy)
        first_hop = self.guard.check_proxy(proxy.host or "", operator=operator)
        return ConnectionPlan(clearance, proxy, first_hop, headers, verify, limit)


async def check_by_lookup(guard: EgressGuard, host: str, clearance: Clearance) -> None:
    """Resolve `host` and check its addresses, for when a proxy makes the actual connection."""
    if not guard.needs_address(clearance):
        return
    try:
        for address in await resolve(host):
            guard.check_address(address, clearance)
    except CannotResolveHostError as error:
        if not isinstance(error.__cause__, socket.gaierror):
            raise  # only a name that our DNS does not know may be left to the proxy
        if not clearance.allowlisted:
            raise EgressRefused(f"{host} is not in EGRESS_ALLOWLIST") from None


def _proxy_of(request: Request) -> URL:
    address = request.meta["proxy"]
    proxy = URL(address if "://" in address else f"http://{address.removeprefix('//')}")
    if header := request.headers.get("Proxy-Authorization"):
        user, _, password = b64decode(header.split()[-1]).decode("latin-1").partition(":")
        proxy = proxy.with_user(user).with_password(password)
    return proxy


def make_response(
    request: Request, status: int, headers: Iterable[tuple[bytes, bytes | None]], body: bytes
) -> Response:
    pairs = [(name, value or b"") for name, value in headers]
    if status == 304:  # the usual reply to a poll; with no body there is no type to guess
        return TextResponse(request.url, status=status, headers=pairs, body=body)
    kind = responsetypes.from_args(headers=Headers(pairs), url=request.url, body=body)
    return kind(request.url, status=status, headers=pairs, body=body)

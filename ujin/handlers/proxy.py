"""A local HTTP proxy that applies the egress guard to a renderer's own connections.

Hooks inside a browser miss redirects, WebSockets and workers. A proxy sees them all, and connects
to the very address that it has checked.
"""

import asyncio
import hmac
import os
import ssl
from asyncio import StreamReader, StreamWriter
from collections.abc import Container
from contextlib import ExitStack, suppress
from secrets import token_urlsafe
from typing import Self

from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
)
from w3lib.http import basic_auth_header
from yarl import URL

from ujin.handlers.base import ConnectionPlan, ProxyFailed, check_by_lookup, too_large
from ujin.handlers.guard import Clearance, EgressGuard, EgressRefused, control_port
from ujin.handlers.lookup import resolve
from ujin.utils.threads import spawn

_MAX_HEAD_BYTES = 256 * 1024
_MAX_CONNECTIONS = 256
_MAX_FAILURES = 1000
_HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-")
_CHALLENGE = (
    b"HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=ujin\r\n"
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
)
_FAILURES = (
    EgressRefused,
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
)

_Streams = tuple[StreamReader, StreamWriter]


class CheckingProxy:
    """The proxy for one render, which allows only the hosts that this render may reach.

    It listens on loopback or, for a remote browser, on `address` and behind a password.
    """

    USER = "ujin"

    def __init__(
        self, guard: EgressGuard, trusted: Container[str], plan: ConnectionPlan, address: str = ""
    ) -> None:
        self._guard, self._trusted, self._plan = guard, trusted, plan
        self._address = address or "127.0.0.1"
        self.password = token_urlsafe() if address else None
        #: The cause of each failed connection, by host and port. A browser reports no cause.
        self.failures: dict[tuple[str, int], Exception] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._listening = ExitStack()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(
            self._accept, self._address, 0, limit=_MAX_HEAD_BYTES
        )
        self.port: int = self._server.sockets[0].getsockname()[1]
        # Any client of this port gets this render's trust, so other pages must not reach it.
        self._listening.enter_context(control_port(self.port))
        self.url = str(URL.build(scheme="http", host=self._address, port=self.port))
        return self

    async def __aexit__(self, *error: object) -> None:
        self._server.close()
        self._listening.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def failure_of(self, url: str) -> Exception | None:
        with suppress(ValueError):
            return self.failures.get(_host_and_port(URL(url)))
        return None

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._tasks) >= _MAX_CONNECTIONS or not self._server.is_serving():
            writer.close()
            return
        task = spawn(self._tasks, self._serve(reader, writer))
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            first, *headers = await _read_head(reader)
            method, target, _ = first.decode("ascii").split(" ")
            if not self._is_authorized(headers):
                writer.write(_CHALLENGE)
                return
            url = URL(f"https://{target}" if method == "CONNECT" else target, encoded=True)
            try:
                await self._forward(method, url, headers, (reader, writer))
            except _FAILURES as error:
                if len(self.failures) < _MAX_FAILURES:
                    self.failures[_host_and_port(url)] = error

    def _is_authorized(self, headers: list[bytes]) -> bool:
        if self.password is None:
            return True
        expected = basic_auth_header(self.USER, self.password)
        given = (h.partition(b":")[2] for h in headers if h.lower().startswith(b"proxy-auth"))
        return any(hmac.compare_digest(value.strip(), expected) for value in given)

    async def _forward(self, method: str, url: URL, headers: list[bytes], client: _Streams) -> None:
        (host, port), upstream = _host_and_port(url), self._plan.proxy
        if method != "CONNECT" and url.scheme != "http":
            raise EgressRefused(f"a {url.scheme}: URL is not fetched")
        reader, writer = await self._connect(host, port)
        try:
            if method == "CONNECT":
                if upstream:
                    tunnel = [f"Host: {url.raw_authority}".encode(), *_authorization(upstream)]
                    writer.write(_head(f"CONNECT {url.raw_authority}", tunnel))
                    _check_upstream((await _read_head(reader))[0], is_tunnel=True)
                client[1].write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                line = f"{method} {url if upstream else url.raw_path_qs}"
                writer.write(
                    _head(line, [*_with_connection_close(headers), *_authorization(upstream)])
                )
            sending = asyncio.create_task(_send(client[0], writer))
            try:
                if method != "CONNECT":
                    await self._relay_head(reader, client[1])
                await self._relay_body(reader, client[1])
            finally:
                sending.cancel()
        finally:
            writer.close()

    async def _relay_head(self, reader: StreamReader, writer: StreamWriter) -> None:
        """Relay the reply's head with `Connection: close`: a next request may be for any host."""
        while (head := await _read_head(reader))[0].partition(b" ")[2].startswith(b"1"):
            pass
        if self._plan.proxy:
            _check_upstream(head[0], is_tunnel=False)
        writer.write(b"\r\n".join([head[0], *_with_connection_close(head[1:]), b"", b""]))

    async def _relay_body(self, reader: StreamReader, writer: StreamWriter) -> None:
        size, limit = 0, self._plan.limit
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
            # Check after sending, so that a page with no length is seen as too long, not as ended.
            if limit and (size := size + len(chunk)) > limit + _MAX_HEAD_BYTES:
                raise DownloadCancelledError(too_large(limit))

    async def _connect(self, host: str, port: int) -> _Streams:
        clearance = self._guard.check_name(host, operator=host in self._trusted)
        if (upstream := self._plan.proxy) is None:
            return await self._dial(host, port, clearance)
        await check_by_lookup(self._guard, host, clearance)
        try:
            streams = await self._dial(*_host_and_port(upstream), self._plan.first_hop)
            if upstream.scheme == "https":
                await streams[1].start_tls(
                    ssl.create_default_context(), server_hostname=upstream.raw_host
                )
        except (CannotResolveHostError, DownloadConnectionRefusedError, OSError) as error:
            raise ProxyFailed(f"the proxy failed: {error}") from None
        return streams

    async def _dial(self, host: str, port: int, clearance: Clearance | None) -> _Streams:
        addresses = await resolve(host)
        failure: Exception = CannotResolveHostError(f"cannot resolve {host}")
        for number, address in enumerate(addresses, 1):
            try:
                if clearance:
                    self._guard.check_address(address, clearance, port)
                async with asyncio.timeout(None if number == len(addresses) else 2):
                    return await asyncio.open_connection(address, port, limit=_MAX_HEAD_BYTES)
            except EgressRefused as refusal:
                failure = refusal
            except OSError as error:
                reason = os.strerror(error.errno) if error.errno else "timed out"
                failure = DownloadConnectionRefusedError(
                    f"cannot connect to {host}:{port}: {reason}"
                )
        raise failure


def _host_and_port(url: URL) -> tuple[str, int]:
    return (url.raw_host or "").lower(), url.port or 0


async def _read_head(reader: StreamReader) -> list[bytes]:
    lines, size = [], 0
    while line := (await reader.readuntil(b"\n")).rstrip(b"\r\n"):
        lines.append(line)
        if (size := size + len(line)) > _MAX_HEAD_BYTES:
            raise ValueError("the head is too long")
    return lines or [b""]


def _head(line: str, headers: list[bytes]) -> bytes:
    return b"\r\n".join([f"{line} HTTP/1.1".encode(), *headers, b"", b""])


def _with_connection_close(headers: list[bytes]) -> list[bytes]:
    return [*(h for h in headers if not h.lower().startswith(_HOP_HEADERS)), b"Connection: close"]


def _authorization(proxy: URL | None) -> list[bytes]:
    if proxy is None or proxy.user is None:
        return []
    return [b"Proxy-Authorization: " + basic_auth_header(proxy.user, proxy.password or "")]


def _check_upstream(status_line: bytes, *, is_tunnel: bool) -> None:
    status = int(status_line.partition(b" ")[2][:3])
    if status == 407 or (is_tunnel and status != 200):
        kind = ProxyFailed if status == 407 else DownloadFailedError
        raise kind(f"the proxy answered HTTP {status}")


async def _send(reader: StreamReader, writer: StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
    writer.close()  # the browser has gone, so nobody is left to read the reply

"""Access control for every route and WebSocket of the HTTP services."""

import asyncio
import hmac
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, StoreError
from ujin.handlers.guard import HostList
from ujin.store.sessions import SessionStore
from ujin.web.signin import SIGN_IN, STATIC, UI, UI_REDIRECTS, is_signed_in

_PUBLIC_PATH = "/health"
# Feeds also take the key as a Basic password, since feed readers cannot send headers.
_FEED = ("/feed.atom", "/changes.atom")
_ADMIN = ("/stats", "/pool/scale")
#: The rendering routes, whose errors are `{error}` and not `{detail}`.
_RENDERING = ("/html", "/markdown", "/screenshot", *_ADMIN)
_POLICY_VIOLATION = 1008


class _Refused(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail


class Gate:
    """ASGI middleware that checks a request's address, Origin, Host, API key and body size."""

    def __init__(self, app: ASGIApp, options: Options) -> None:
        self._app, self._options = app, options
        #: Only an app with a dashboard has sign-in sessions.
        self._sessions: SessionStore | None = getattr(getattr(app, "state", None), "sessions", None)
        self._hosts = HostList("UJIN_ALLOWED_HOSTS", map(_without_port, options.allowed_hosts))
        self._callers = _networks("UJIN_ALLOWED_IPS", options.allowed_ips)
        self._proxies = _networks("UJIN_TRUSTED_PROXY_CIDRS", options.trusted_proxy_cidrs)
        for secret in (options.api_key, options.admin_token):
            secrets.add(secret)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._check(scope)
            if scope["type"] == "http":
                receive = await self._read_body(scope, receive)
        except _Refused as refusal:
            await _refuse(refusal, scope, receive, send)
        else:
            await self._call_app(scope, receive, send)

    async def _call_app(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_replied = False

        async def reply(message: Message) -> None:
            nonlocal has_replied
            has_replied = True
            await send(message)

        try:
            await self._app(scope, receive, reply)
        except asyncio.CancelledError:  # uvicorn would log a traceback, and answer 500
            if not has_replied and scope["type"] == "http":
                await _refuse(_Refused(503, "the service is stopping"), scope, receive, send)

    async def _check(self, scope: Scope) -> None:
        headers, options, path = Headers(scope=scope), self._options, scope["path"]
        if self._callers and path != _PUBLIC_PATH:
            peer = (scope.get("client") or [""])[0]
            if not self._callers.includes(self._client_address(peer, headers)):
                raise _Refused(403, "this address is not in UJIN_ALLOWED_IPS")
        host = headers.get("host", "").lower()
        # Any web page that the operator opens can post to loopback, or point its own name there.
        if (origin := headers.get("origin")) is not None and not self._is_allowed_origin(
            origin, host
        ):
            raise _Refused(403, "this Origin is foreign, unless it is in UJIN_ALLOWED_HOSTS")
        name = _without_port(host)
        if not (options.api_key or is_local(name) or self._hosts.includes(name)):
            raise _Refused(403, "this Host needs UJIN_API_KEY, or a place in UJIN_ALLOWED_HOSTS")
        if self._sessions and (path in UI_REDIRECTS or f"{path}/".startswith(f"{UI}/")):
            await self._check_dashboard_session(scope, headers, self._sessions)
        elif path != _PUBLIC_PATH:
            is_feed = scope.get("method") == "GET" and path.endswith(_FEED)
            _check_token(options.api_key, "x-api-key", headers, or_password=is_feed)
        if path.rstrip("/") in _ADMIN:
            _check_token(options.admin_token, "x-admin-token", headers)

    async def _check_dashboard_session(
        self, scope: Scope, headers: Headers, sessions: SessionStore
    ) -> None:
        """Require the key or a session cookie, which only the CSRF-protected dashboard takes."""
        key, path = self._options.api_key, scope["path"]
        if not key or path in (SIGN_IN, *UI_REDIRECTS) or path.startswith(STATIC):
            return
        try:
            if not await is_signed_in(HTTPConnection(scope), sessions):
                _check_token(key, "x-api-key", headers)
        except _Refused:
            raise _Refused(303, "sign in first") from None
        except StoreError:
            raise _Refused(503, "the sessions cannot be read from the database") from None

    def _client_address(self, peer: str, headers: Headers) -> str:
        """Return the nearest hop that is not a trusted proxy. Earlier hops may be forged."""
        forwarded = headers.getlist("x-forwarded-for") or headers.getlist("x-real-ip")
        hops = [hop.strip() for line in forwarded for hop in line.split(",")]
        while hops and self._proxies.includes(peer):
            peer = _without_port(hops.pop())
        return peer

    def _is_allowed_origin(self, origin: str, host: str) -> bool:
        with suppress(ValueError):
            parts = urlsplit(origin.lower())
            return bool(host and parts.netloc == host) or self._hosts.includes(parts.hostname or "")
        return False

    async def _read_body(self, scope: Scope, receive: Receive) -> Receive:
        """Read the whole body before any route does, since a chunked one states no length."""
        limit, variable = self._options.max_request_bytes, "UJIN_MAX_REQUEST_BYTES"
        if self._sessions and scope["path"] == f"{UI}/import":
            limit, variable = self._options.max_upload_bytes, "UJIN_MAX_UPLOAD_BYTES"
        too_large = _Refused(413, f"the request is over {limit} bytes ({variable})")
        if int(Headers(scope=scope).get("content-length") or 0) > limit:
            raise too_large
        body = bytearray()
        message: dict[str, Any] = {"more_body": True}
        while message.get("more_body"):
            message = dict(await receive())
            body += message.get("body", b"")
            if len(body) > limit:
                raise too_large
        waiting = [message | {"body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return replay


def is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.rstrip(".") == "localhost"


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 and "/" not in host else host


def _networks(variable: str, entries: tuple[str, ...]) -> HostList:
    for entry in entries:
        if not HostList(variable, [entry]).has_networks:
            raise ConfigError(f"{variable}: {entry!r} is not an address or a CIDR")
    return HostList(variable, entries)


def _check_token(
    expected: str, header: str, headers: Headers, *, or_password: bool = False
) -> None:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    given = headers.get(header, bearer.strip() if scheme.lower() == "bearer" else "")
    if or_password and scheme.lower() == "basic":
        with suppress(ValueError):
            given = b64decode(bearer).decode("latin-1").partition(":")[2]
    if expected and not hmac.compare_digest(given.encode("latin-1"), expected.encode()):
        raise _Refused(401, "unauthorized")


async def _refuse(refusal: _Refused, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http" and refusal.status == 303:
        destination = quote(scope["path"]).encode() + b"?" + scope["query_string"]
        address = f"{SIGN_IN}?next={quote(destination.rstrip(b'?'), safe='')}"
        await RedirectResponse(address, 303)(scope, receive, send)
        return
    if scope["type"] == "http":
        scheme = 'Basic realm="ujin"' if scope["path"].endswith(_FEED) else "Bearer"
        challenge = {"WWW-Authenticate": scheme} if refusal.status == 401 else None
        body, status = {"detail": refusal.detail}, refusal.status
        if scope["path"].rstrip("/") in _RENDERING:
            body, status = {"error": refusal.detail}, 400 if status == 413 else status
        await JSONResponse(body, status, challenge)(scope, receive, send)
        return
    await receive()
    if refusal.status == 401:  # a close code needs a handshake; else the client sees 403
        await send({"type": "websocket.accept"})
    await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": refusal.detail})

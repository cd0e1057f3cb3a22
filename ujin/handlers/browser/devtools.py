"""Tracks a page's requests and sets its headers and cookies, over the Chrome DevTools Protocol."""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlsplit

from ujin.config.environment import USER_AGENT
from ujin.config.secrets import secrets
from ujin.handlers.render_job import RenderJob
from ujin.session.cookies import as_stored, revived
from ujin.store import StoredCookie
from ujin.utils.threads import spawn
from ujin.utils.urls import shares_credentials

Message = dict[str, Any]

_DATA_TYPES = ("Document", "Script", "XHR", "Fetch")
_MAX_FAILED = 1000
_ASSET_TYPES = ("Image", "Font", "Stylesheet")


_HIDE_WEBDRIVER = "Object.defineProperty(Navigator.prototype, 'webdriver', {get: () => false})"


class Devtools(Protocol):
    async def send(self, method: str, params: Message | None = None) -> Any: ...

    def on(self, event: Any, f: Callable[[Any], None]) -> None: ...


@dataclass
class Navigation:
    """One load of a document in the main frame."""

    request_id: str
    url: str
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    error: str | None = None


class Traffic:
    """Follows one page's network events, to tell when it has settled and what failed to load."""

    def __init__(self, devtools: Devtools) -> None:
        self._devtools, self._frame = devtools, ""
        #: The document that the page shows, and the one that it is navigating to.
        self.document: Navigation | None = None
        self.pending: Navigation | None = None
        self.last_activity = time.monotonic()
        #: The URLs of the same-site scripts, frames and data requests that failed.
        self._failed: set[str] = set()
        self._open: dict[str, str] = {}
        self._own_frames: set[str] = set()
        self._site_requests: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._initial_cookies: set[StoredCookie] = set()

    @property
    def awaits_data(self) -> bool:
        return any(kind in _DATA_TYPES for kind in self._open.values())

    @property
    def awaits_anything(self) -> bool:
        return bool(self._open)

    @property
    def gaps(self) -> list[str]:
        paths = {re.sub(r"[^/]*\d{3}[^/]*", "…", urlsplit(url).path[:200]) for url in self._failed}
        return sorted(f"its request for {secrets.hide(path)} failed" for path in paths)[:20]

    async def watch(self, job: RenderJob) -> None:
        """Start tracking, and apply the job's headers and cookies. The page must be blank."""
        self._site = _site(job.host)
        send, on = self._devtools.send, self._devtools.on
        on("Network.requestWillBeSent", self._sent)
        on("Network.responseReceived", self._received)
        on("Network.loadingFinished", self._ended)
        on("Network.loadingFailed", self._ended)
        tree, version, _ = await asyncio.gather(
            send("Page.getFrameTree"),
            send("Browser.getVersion"),
            send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0}),
        )
        self._frame, agent = tree["frameTree"]["frame"]["id"], job.header("user-agent")
        if agent in ("", USER_AGENT):  # scripts may need to know which browser runs them
            own = version["userAgent"]
            agent = own.replace("Headless", "") if job.render.stealth else f"{own} {USER_AGENT}"
        if job.render.stealth:
            await send("Page.addScriptToEvaluateOnNewDocument", {"source": _HIDE_WEBDRIVER})
        identity = {"userAgent": agent, "acceptLanguage": _languages(job)}
        await send("Emulation.setUserAgentOverride", identity)
        if not job.plan.verify:
            await send("Security.setIgnoreCertificateErrors", {"ignore": True})
        if job.headers:
            on(
                "Fetch.requestPaused",
                lambda event: self.run_in_background(self._add_headers(job, event)),
            )
            await send("Fetch.enable", {"patterns": [{"urlPattern": f"*{job.host}*"}]})
        await self._set_cookies(job)

    def _sent(self, event: Message) -> None:
        kind, url = event.get("type"), event["request"]["url"]
        frame = event.get("frameId")
        if kind == "Document" and frame != self._frame:
            self._note_frame(event)
        # Skip other origins' frames, and workers. Their requests may end in another session.
        if (frame != self._frame and frame not in self._own_frames) or not event["loaderId"]:
            return
        if kind == "Document" and frame == self._frame:
            if url.startswith("http"):
                self.pending = Navigation(event["requestId"], url)
        elif kind in _DATA_TYPES and _site(urlsplit(url).hostname or "") == self._site:
            self._site_requests[event["requestId"]] = url
        if kind in (*_DATA_TYPES, *_ASSET_TYPES):
            self._open[event["requestId"]], self.last_activity = str(kind), time.monotonic()

    def _note_frame(self, event: Message) -> None:
        """Record whether a frame is about to show a document of the page's own origin."""
        origin = urlsplit(self.document.url)[:2] if self.document else None
        if urlsplit(event["request"]["url"])[:2] == origin:
            self._own_frames.add(event["frameId"])
        else:  # this may be a redirect, which keeps the id of its request
            self._own_frames.discard(event["frameId"])
            self._open.pop(event["requestId"], None)
            self._site_requests.pop(event["requestId"], None)

    def _received(self, event: Message) -> None:
        if event.get("type") == "Document" and event.get("frameId") != self._frame:
            # A sandboxed frame's request ends in another session, so the page is asked from here.
            self._open.pop(event["requestId"], None)
            self.last_activity = time.monotonic()
        if url := self._site_requests.get(event["requestId"]):
            status = event["response"]["status"]
            self._record_result(url, failed=status >= 500 or status == 429)
        if self.pending and self.pending.request_id == event["requestId"]:
            reply = event["response"]
            self.pending.status, self.pending.headers = reply["status"], reply["headers"]
            self._commit_navigation()

    def _record_result(self, url: str, *, failed: bool) -> None:
        if not failed:  # a retry has succeeded
            self._failed.discard(url)
        elif len(self._failed) < _MAX_FAILED:
            self._failed.add(url)

    def _ended(self, event: Message) -> None:
        url = self._site_requests.pop(event["requestId"], None)
        if url and "errorText" in event and not event.get("canceled"):
            self._record_result(url, failed=True)
        if self._open.pop(event["requestId"], None):
            self.last_activity = time.monotonic()
        if self.pending and self.pending.request_id == event["requestId"]:
            if event.get("canceled"):  # the page stays as it was
                self.pending = None
            else:
                self.pending.error = event.get("errorText")
                self._commit_navigation()
        elif self.document and self.document.request_id == event["requestId"]:
            # Chromium's error page then loads under the same request id, so keep the first error.
            error = None if event.get("canceled") else event.get("errorText")
            self.document.error = self.document.error or error

    def _commit_navigation(self) -> None:
        if self.pending:
            self._open = {self.pending.request_id: "Document"} if self.pending.status else {}
            self.document, self.pending = self.pending, None

    def run_in_background(self, work: Coroutine[Any, Any, None]) -> None:
        spawn(self._tasks, work)

    async def _add_headers(self, job: RenderJob, event: Message) -> None:
        """Add headers to one request. Playwright's own method would leak them in a redirect."""
        reply: Message = {"requestId": event["requestId"]}
        with suppress(Exception):  # the page may have dropped the request, or gone
            if shares_credentials(job.request.url, event["request"]["url"]):
                both = (*job.headers.items(), *event["request"]["headers"].items())
                named = {name.lower(): {"name": name, "value": value} for name, value in both}
                reply["headers"] = list(named.values())
            await self._devtools.send("Fetch.continueRequest", reply)

    async def _set_cookies(self, job: RenderJob) -> None:
        given = [
            {"name": name, "value": value, "url": job.request.url, "path": "/"}
            for name, value in job.cookies.items()
        ]
        kept = [_for_browser(as_stored(c), job.host) for c in job.jar or () if not c.is_expired()]
        for cookie in given + kept:
            with suppress(Exception):  # skip a cookie that Chromium rejects
                await self._devtools.send("Network.setCookie", cookie)
        if given or kept:
            self._initial_cookies = await self._cookies()

    async def save_cookies(self, job: RenderJob) -> None:
        """Copy only the changed cookies to the jar, which other requests may also have used."""
        if (jar := job.jar) is None:
            return
        now = await self._cookies()
        for cookie in self._initial_cookies - now:
            with suppress(KeyError):
                jar.clear(cookie.domain, cookie.path, cookie.name)
        for cookie in now - self._initial_cookies:
            jar.set_cookie(revived(cookie))

    async def _cookies(self) -> set[StoredCookie]:
        reply = await self._devtools.send("Network.getAllCookies")
        return {_from_browser(cookie) for cookie in reply["cookies"]}


def _site(host: str) -> str:
    """Approximate a host's site. Mistaking two sites for one only makes a poll more careful."""
    return host if host[-1:].isdigit() else ".".join(host.split(".")[-2:])


def _languages(job: RenderJob) -> str:
    """Return Accept-Language without its weights, which Chromium adds itself."""
    parts = (job.header("accept-language") or "en").split(",")
    return ",".join(part.partition(";")[0].strip() for part in parts)


def _for_browser(cookie: StoredCookie, page_host: str) -> Message:
    # Python's jar keeps `localhost` as `localhost.local`.
    host = page_host if cookie.domain == f"{page_host}.local" else cookie.domain
    origin = f"{'https' if cookie.secure else 'http'}://{host}/"
    return {
        "name": cookie.name,
        "value": cookie.value or "",
        "path": cookie.path,
        "secure": bool(cookie.secure),
        "httpOnly": bool(cookie.http_only),
        **({"domain": host} if host.startswith(".") else {"url": origin}),
        **({} if cookie.expires is None else {"expires": cookie.expires}),
    }


def _from_browser(cookie: Message) -> StoredCookie:
    host = cookie["domain"]
    return StoredCookie(
        host if "." in host else f"{host}.local",
        cookie["path"],
        cookie["name"],
        cookie["value"],
        cookie["secure"],
        None if cookie["session"] else cookie["expires"],
        cookie["httpOnly"],
    )

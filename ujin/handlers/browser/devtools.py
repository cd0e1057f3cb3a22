"""A page's requests, headers and cookies, by the DevTools protocol, which both engines speak."""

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

_DATA = ("Document", "Script", "XHR", "Fetch")
_MOST_FAILED = 1000
_LOOKS = ("Image", "Font", "Stylesheet")


_UNDRIVEN = "Object.defineProperty(Navigator.prototype, 'webdriver', {get: () => false})"


class Devtools(Protocol):
    async def send(self, method: str, params: Message | None = None) -> Any: ...

    def on(self, event: Any, f: Callable[[Any], None]) -> None: ...


@dataclass
class Navigation:
    """The last one of the main frame."""

    request_id: str
    url: str
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    error: str | None = None


class Traffic:
    def __init__(self, devtools: Devtools) -> None:
        self._devtools, self._frame = devtools, ""
        #: What the page shows, and what it is on its way to.
        self.document: Navigation | None = None
        self.coming: Navigation | None = None
        self.last_activity = time.monotonic()
        #: The URLs of the site's own data that did not come.
        self._failed: set[str] = set()
        self._open: dict[str, str] = {}
        self._asked: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lent: set[StoredCookie] = set()

    @property
    def awaits_data(self) -> bool:
        return any(kind in _DATA for kind in self._open.values())

    @property
    def awaits_anything(self) -> bool:
        return bool(self._open)

    @property
    def gaps(self) -> list[str]:
        paths = {re.sub(r"[^/]*\d{3}[^/]*", "…", urlsplit(url).path[:200]) for url in self._failed}
        return sorted(f"its request for {secrets.hide(path)} failed" for path in paths)[:20]

    async def watch(self, job: RenderJob) -> None:
        """Call it on the blank page."""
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
        if agent in ("", USER_AGENT):  # scripts may need to know what runs them
            own = version["userAgent"]
            agent = own.replace("Headless", "") if job.render.stealth else f"{own} {USER_AGENT}"
        if job.render.stealth:
            await send("Page.addScriptToEvaluateOnNewDocument", {"source": _UNDRIVEN})
        identity = {"userAgent": agent, "acceptLanguage": _languages(job)}
        await send("Emulation.setUserAgentOverride", identity)
        if not job.plan.verify:
            await send("Security.setIgnoreCertificateErrors", {"ignore": True})
        if job.headers:
            on("Fetch.requestPaused", lambda event: self.soon(self._sign(job, event)))
            await send("Fetch.enable", {"patterns": [{"urlPattern": f"*{job.host}*"}]})
        await self._lend_cookies(job)

    def _sent(self, event: Message) -> None:
        kind, url = event.get("type"), event["request"]["url"]
        # The end of a frame's or a worker's request may be told to another session than ours.
        if event.get("frameId") != self._frame or not event["loaderId"]:
            return
        if kind == "Document" and url.startswith("http"):
            self.coming = Navigation(event["requestId"], url)
        if kind in _DATA[1:] and _site(urlsplit(url).hostname or "") == self._site:
            self._asked[event["requestId"]] = url
        if kind in (*_DATA, *_LOOKS):
            self._open[event["requestId"]], self.last_activity = str(kind), time.monotonic()

    def _received(self, event: Message) -> None:
        if url := self._asked.get(event["requestId"]):
            status = event["response"]["status"]
            self._note(url, failed=status >= 500 or status == 429)
        if self.coming and self.coming.request_id == event["requestId"]:
            reply = event["response"]
            self.coming.status, self.coming.headers = reply["status"], reply["headers"]
            self._arrive()

    def _note(self, url: str, *, failed: bool) -> None:
        if not failed:  # the page has tried again
            self._failed.discard(url)
        elif len(self._failed) < _MOST_FAILED:
            self._failed.add(url)

    def _ended(self, event: Message) -> None:
        url = self._asked.pop(event["requestId"], None)
        if url and "errorText" in event and not event.get("canceled"):
            self._note(url, failed=True)
        if self._open.pop(event["requestId"], None):
            self.last_activity = time.monotonic()
        if self.coming and self.coming.request_id == event["requestId"]:
            if event.get("canceled"):  # the page stays as it was
                self.coming = None
            else:
                self.coming.error = event.get("errorText")
                self._arrive()
        elif self.document and self.document.request_id == event["requestId"]:
            # The page that shows an error then loads under the same id.
            error = None if event.get("canceled") else event.get("errorText")
            self.document.error = self.document.error or error

    def _arrive(self) -> None:
        if self.coming:
            self._open = {self.coming.request_id: "Document"} if self.coming.status else {}
            self.document, self.coming = self.coming, None

    def soon(self, work: Coroutine[Any, Any, None]) -> None:
        spawn(self._tasks, work)

    async def _sign(self, job: RenderJob, event: Message) -> None:
        """Playwright's own way of adding headers would carry them on through a redirect."""
        reply: Message = {"requestId": event["requestId"]}
        with suppress(Exception):  # the page may have dropped the request, or gone
            if shares_credentials(job.request.url, event["request"]["url"]):
                both = (*job.headers.items(), *event["request"]["headers"].items())
                named = {name.lower(): {"name": name, "value": value} for name, value in both}
                reply["headers"] = list(named.values())
            await self._devtools.send("Fetch.continueRequest", reply)

    async def _lend_cookies(self, job: RenderJob) -> None:
        given = [
            {"name": name, "value": value, "url": job.request.url, "path": "/"}
            for name, value in job.cookies.items()
        ]
        kept = [_for_browser(as_stored(c), job.host) for c in job.jar or () if not c.is_expired()]
        for cookie in given + kept:
            with suppress(Exception):  # one that Chromium will not have, it would not have kept
                await self._devtools.send("Network.setCookie", cookie)
        if given or kept:
            self._lent = await self._cookies()

    async def return_cookies(self, job: RenderJob) -> None:
        """Only what has changed, since other requests may have used the jar meanwhile."""
        if (jar := job.jar) is None:
            return
        now = await self._cookies()
        for cookie in self._lent - now:
            with suppress(KeyError):
                jar.clear(cookie.domain, cookie.path, cookie.name)
        for cookie in now - self._lent:
            jar.set_cookie(revived(cookie))

    async def _cookies(self) -> set[StoredCookie]:
        reply = await self._devtools.send("Network.getAllCookies")
        return {_from_browser(cookie) for cookie in reply["cookies"]}


def _site(host: str) -> str:
    """Near enough: to take another site for the same only makes a poll more careful."""
    return host if host[-1:].isdigit() else ".".join(host.split(".")[-2:])


def _languages(job: RenderJob) -> str:
    """Chromium adds the weights itself."""
    parts = (job.header("accept-language") or "en").split(",")
    return ",".join(part.partition(";")[0].strip() for part in parts)


def _for_browser(cookie: StoredCookie, page_host: str) -> Message:
    # Python's jar keeps `localhost` as `localhost.local`.
    host = page_host if cookie.domain == f"{page_host}.local" else cookie.domain
    place = {"domain": host} if host.startswith(".") else {"url": _origin(host, cookie.secure)}
    flags = {"secure": bool(cookie.secure), "httpOnly": bool(cookie.http_only)}
    expiry = {} if cookie.expires is None else {"expires": cookie.expires}
    return (
        {"name": cookie.name, "value": cookie.value or "", "path": cookie.path}
        | place
        | flags
        | expiry
    )


def _origin(host: str, secure: bool) -> str:
    return f"{'https' if secure else 'http'}://{host}/"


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

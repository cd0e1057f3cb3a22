"""The page API that recipes and plugin actions use, which is the same for both browser engines."""

import asyncio
import json
import re
import time
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar
from urllib.parse import urljoin

from scrapy.exceptions import DownloadCancelledError, DownloadFailedError

from ujin.errors import Broken, PollError
from ujin.handlers.base import too_large
from ujin.handlers.browser import markup, scripts
from ujin.handlers.browser.devtools import Devtools, Message, Traffic
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import RenderFailed
from ujin.handlers.render_job import RenderJob
from ujin.utils.values import parse_json

T = TypeVar("T")

#: How long a step waits for its element by default.
ELEMENT_MS = 5000
CRASHED, GONE = "the page crashed", "the browser has gone"

_POLL_SECS = 0.025
_QUIET_SECS = 0.1
_ILLUSTRATION_SECS, _ILLUSTRATION_HEIGHT = 10.0, 4000

_FUNCTION = re.compile(r"\s*(async\b\s*)?(function\b|(\w+|\([^()]*\))\s*=>)")


class PageError(PollError):
    """An action on the page failed."""


class BrowserPage(ABC):
    """One open page in Chromium. A selector is CSS, or XPath if it starts with a slash."""

    def __init__(self, devtools: Devtools, proxy: CheckingProxy) -> None:
        self._devtools, self._proxy = devtools, proxy
        self.traffic = Traffic(devtools)
        self._crash: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @abstractmethod
    async def _on_matches(self, selector: str, function: str) -> Any:
        """Call a JavaScript function with the list of the selector's matches."""

    @abstractmethod
    async def _click(self, selector: str, index: int) -> None: ...

    @abstractmethod
    async def _fill(self, selector: str, index: int, value: str) -> None: ...

    @abstractmethod
    async def _press(self, selector: str, index: int, key: str) -> None: ...

    def report_crash(self, reason: str) -> None:
        if not self._crash.done():
            self._crash.set_result(RenderFailed(reason))

    async def run_until_crash(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, but raise if the page crashes, since a call on it may never return."""
        task = asyncio.create_task(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self._crash]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if self._crash.done():
            raise self._crash.result()
        return task.result()

    async def prepare(self, job: RenderJob) -> None:
        self._job, render, send = job, job.render, self._devtools.send
        size = {"width": render.width, "height": render.height, "deviceScaleFactor": render.scale}
        await asyncio.gather(
            send("Page.enable"),
            send("Page.addScriptToEvaluateOnNewDocument", {"source": scripts.WATCH}),
            send("Emulation.setDeviceMetricsOverride", size | {"mobile": False}),
            send("Emulation.setFocusEmulationEnabled", {"enabled": True}),
            self.traffic.watch(job),
        )

    async def goto(self, url: str) -> None:
        """Load `url`, and wait until the page has settled."""
        await self.load(url)
        await self.settle()

    async def load(self, url: str) -> None:
        document = self.traffic.document
        url = urljoin(await self.final_url(), url) if document else url
        if not url.lower().startswith(("http://", "https://")):
            raise PageError("only http and https URLs are opened")
        target = {"url": url, "referrer": "" if document else self._job.header("referer")}
        reply = await self._devtools.send("Page.navigate", target)
        if reply.get("isDownload") or reply.get("errorText") == "net::ERR_ABORTED":
            raise Broken("the reply is a download or empty, and not a page")
        await self.until(self._is_parsed, None)
        self.check()

    async def _is_parsed(self) -> bool:
        if self.traffic.pending or not self.traffic.document:
            return False
        if self.traffic.document.error and self.traffic.document.status == 200:
            return True  # a truncated page may never finish loading
        return bool(await self.evaluate(scripts.IS_PARSED))

    def check(self) -> None:
        """Raise the error of the last navigation, if any. An HTTP error status does not count."""
        document = self.traffic.document
        if document and document.error:
            if failure := self._proxy.failure_of(document.url):
                raise failure
            if (document.status or 0) < 400:
                hint = " (verify_tls: false accepts it)" if "_CERT_" in document.error else ""
                raise DownloadFailedError(f"the browser could not load it: {document.error}{hint}")

    async def settle(self) -> None:
        """Wait until the page has no request open, no timer soon due, and has stopped changing."""
        render, traffic, started_at = self._job.render, self.traffic, time.monotonic()
        soft_deadline, hard_deadline = (
            started_at + render.wait_ms / 1000,
            started_at + self.settle_secs,
        )

        async def is_settled() -> bool:
            nonlocal soft_deadline
            now = time.monotonic()
            if traffic.awaits_data:  # scripts will need a moment to display the data
                soft_deadline = max(soft_deadline, now + 5 * _QUIET_SECS)
            if now >= soft_deadline:
                return True
            if (
                traffic.awaits_anything
                or now - max(started_at, traffic.last_activity) < _QUIET_SECS
            ):
                return False
            arguments = f"{_QUIET_SECS * 1000}, {(soft_deadline - now) * 1000}"
            return not await self.evaluate(f"window[Symbol.for('ujin.busy')]?.({arguments})")

        await self.until(is_settled, hard_deadline - started_at)
        await self.until(self._is_parsed, None)  # a script may have started a navigation

    @property
    def settle_secs(self) -> float:
        return max(self._job.render.wait_ms, self._job.render.network_ms) / 1000

    async def until(self, test: Callable[[], Awaitable[object]], seconds: float | None) -> bool:
        """Poll `test` and return whether it passed in time, ignoring errors from navigation."""
        end = None if seconds is None else time.monotonic() + seconds
        while True:
            document = self.traffic.document
            try:
                if await test():
                    return True
            except Exception as error:
                is_navigating = self.traffic.pending or self.traffic.document is not document
                if not (is_navigating or "context" in str(error) or "navigat" in str(error)):
                    raise
                await self._devtools.send("Browser.getVersion")  # raises if the page is gone
            if end is not None and time.monotonic() >= end:
                return False
            await asyncio.sleep(_POLL_SECS)

    async def read(self, max_chars: int) -> tuple[str, str]:
        """Return the URL and the HTML together. HTML over the limit never leaves the browser."""
        result: list[Any] = []

        async def attempt() -> bool:
            result[:] = await self.evaluate(
                f"[location.href, {scripts.WITHIN_LIMIT}({markup.CONTENT}, {max_chars or 1e9})]"
            )
            return True

        await self.until(attempt, None)
        if result[1] is None:
            raise DownloadCancelledError(too_large(max_chars))
        return self._real_url(result[0]), result[1]

    async def content(self) -> str:
        return (await self.read(self._job.plan.limit))[1]

    async def final_url(self) -> str:
        return self._real_url(await self.evaluate("location.href"))

    def _real_url(self, url: str) -> str:
        """Return `url`, or the URL that failed if `url` is that of Chromium's error page."""
        return self.traffic.document.url if self.traffic.document and url[:4] != "http" else url

    async def eval_js(self, script: str, *, max_chars: int = 0) -> Any:
        """Run an expression, a function, or statements that may `return` and `await`.

        The result is None unless it is JSON of at most `max_chars` characters.
        """
        is_function, max_chars = bool(_FUNCTION.match(script)), max_chars or self._job.plan.limit
        arguments = json.dumps([script, is_function, max_chars or 1e9])
        value, exception = await self.evaluate(
            f"({scripts.RUN})(...{arguments}, {scripts.WITHIN_LIMIT})"
        )
        if exception:
            raise PageError(exception.partition("\n")[0])
        return value and parse_json(value)

    async def evaluate(self, expression: str) -> Any:
        """Return the value of one of ujin's own expressions. A user's goes through `eval_js`."""
        params = {"expression": expression, "returnByValue": True, "awaitPromise": True}
        reply = await self._devtools.send("Runtime.evaluate", params)
        if "exceptionDetails" in reply:
            exception = reply["result"].get("description") or reply["exceptionDetails"]["text"]
            raise PageError(exception.partition("\n")[0])
        return reply["result"].get("value")

    async def query_count(self, selector: str) -> int:
        return int(await self._on_matches(selector, "found => found.length"))

    async def exists(self, selector: str) -> bool:
        return await self.query_count(selector) > 0

    async def is_visible(self, selector: str) -> bool:
        return bool(await self._on_matches(selector, f"found => found.some({scripts.SHOWN})"))

    async def is_enabled(self, selector: str) -> bool:
        test = f"found => found.filter({scripts.SHOWN}).some({scripts.ENABLED})"
        return bool(await self._on_matches(selector, test))

    async def wait_for_selector(self, selector: str, timeout_ms: float = 30_000) -> None:
        if not await self.until(lambda: self.exists(selector), timeout_ms / 1000):
            raise PageError(f"nothing matched {selector!r} within {timeout_ms:g} ms")

    async def click(self, selector: str, timeout_ms: float = ELEMENT_MS) -> None:
        index = await self._first_usable(selector, timeout_ms)
        if await self._on_matches(selector, scripts.IS_REACHABLE % index):
            await self._click(selector, index)
        else:  # something covers the element, most likely a cookie banner
            await self._on_matches(selector, f"found => found[{index}].click()")

    async def fill(self, selector: str, value: str, timeout_ms: float = ELEMENT_MS) -> None:
        index = await self._first_usable(selector, timeout_ms)
        problem = await self._on_matches(selector, scripts.SET_VALUE % (index, json.dumps(value)))
        if problem is None:
            await self._fill(selector, index, value)
        elif problem:
            raise PageError(problem)

    async def press(self, selector: str, key: str, timeout_ms: float = ELEMENT_MS) -> None:
        key = re.sub(r"\b[a-z](?=\w)", lambda first: first[0].upper(), key)
        await self._press(selector, await self._first_usable(selector, timeout_ms), key)

    async def _first_usable(self, selector: str, timeout_ms: float) -> int:
        """Wait for a visible and enabled match, and return its index."""
        if not await self.until(lambda: self.is_enabled(selector), timeout_ms / 1000):
            raise PageError(f"nothing usable matched {selector!r} within {timeout_ms:g} ms")
        first = f"found => found.findIndex(e => {scripts.SHOWN}(e) && {scripts.ENABLED}(e))"
        return max(0, int(await self._on_matches(selector, first)))

    async def scroll_into_view(self, selector: str, *, last: bool = False) -> None:
        scroll = f"found => found.at({-int(last)})?.scrollIntoView({{behavior: 'instant'}})"
        await self._on_matches(selector, scroll)

    async def scroll_to_bottom(self) -> None:
        await self.evaluate("scrollTo({top: 1e9, behavior: 'instant'})")

    async def harvest(self, selector: str) -> list[dict[str, str | None]]:
        """Return `{text, href}` for each match."""
        return list(await self._on_matches(selector, scripts.HARVEST))

    async def mark_hidden(self) -> None:
        await self.evaluate(scripts.MARK_HIDDEN)

    async def screenshot(self, format: str = "png", quality: int = 100) -> bytes:
        """Return an image of the viewport."""
        params: Message = {"format": format} | ({} if format == "png" else {"quality": quality})
        return b64decode((await self._devtools.send("Page.captureScreenshot", params))["data"])

    async def illustration(self, format: str, quality: int) -> bytes | None:
        """Return an image of the page from its top, or None if Chromium cannot make one soon."""
        try:
            async with asyncio.timeout(_ILLUSTRATION_SECS):
                metrics = await self._devtools.send("Page.getLayoutMetrics", {})
                width = metrics["cssLayoutViewport"]["clientWidth"]
                height = min(metrics["cssContentSize"]["height"], _ILLUSTRATION_HEIGHT)
                clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
                params = {"format": format, "quality": quality, "clip": clip}
                reply = await self._devtools.send(
                    "Page.captureScreenshot", params | {"captureBeyondViewport": True}
                )
        except Exception:  # each engine has errors of its own
            return None
        return b64decode(reply["data"])


def as_xpath(selector: str) -> str | None:
    for prefix in ("xpath:", "xpath="):
        if selector.startswith(prefix):
            return selector.removeprefix(prefix)
    return selector if selector.startswith(("/", "(")) else None

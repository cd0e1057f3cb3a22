"""The page that a recipe, or a plugin's action, works on. It is the same under both engines."""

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
from ujin.handlers.browser import scripts
from ujin.handlers.browser.devtools import Devtools, Message, Traffic
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render_job import RenderJob
from ujin.utils.values import parse_json

T = TypeVar("T")

#: How long a step waits for its element, unless it says.
ELEMENT_MS = 5000

_POLL_SECS = 0.025
_QUIET_SECS = 0.1

_FUNCTION = re.compile(r"\s*(async\b\s*)?(function\b|(\w+|\([^()]*\))\s*=>)")


class PageError(PollError):
    """The page would not do what was asked."""


class BrowserPage(ABC):
    """A selector is CSS, or XPath if it starts with a slash."""

    def __init__(self, devtools: Devtools, proxy: CheckingProxy) -> None:
        self._devtools, self._proxy = devtools, proxy
        self.traffic = Traffic(devtools)
        self._lost: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @abstractmethod
    async def _on_matches(self, selector: str, function: str) -> Any:
        """Call a JavaScript function with the list of the selector's matches."""

    @abstractmethod
    async def _click(self, selector: str, index: int) -> None: ...

    @abstractmethod
    async def _fill(self, selector: str, index: int, value: str) -> None: ...

    @abstractmethod
    async def _press(self, selector: str, index: int, key: str) -> None: ...

    def lose(self, why: Exception) -> None:
        if not self._lost.done():
            self._lost.set_result(why)

    async def unless_lost(self, work: Coroutine[Any, Any, T]) -> T:
        """A call on a page that has crashed may never return."""
        task = asyncio.create_task(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if self._lost.done():
            raise self._lost.result()
        return task.result()

    async def prepare(self, job: RenderJob) -> None:
        self._trip, render, send = job, job.render, self._devtools.send
        size = {"width": render.width, "height": render.height, "deviceScaleFactor": render.scale}
        await asyncio.gather(
            send("Page.enable"),
            send("Page.addScriptToEvaluateOnNewDocument", {"source": scripts.WATCH}),
            send("Emulation.setDeviceMetricsOverride", size | {"mobile": False}),
            send("Emulation.setFocusEmulationEnabled", {"enabled": True}),
            self.traffic.watch(job),
        )

    async def goto(self, url: str) -> None:
        """Returns when the page has loaded and settled."""
        await self.load(url)
        await self.settle()

    async def load(self, url: str) -> None:
        document = self.traffic.document
        url = urljoin(await self.final_url(), url) if document else url
        if not url.lower().startswith(("http://", "https://")):
            raise PageError("only http and https URLs are opened")
        target = {"url": url, "referrer": "" if document else self._trip.header("referer")}
        reply = await self._devtools.send("Page.navigate", target)
        if reply.get("isDownload") or reply.get("errorText") == "net::ERR_ABORTED":
            raise Broken("the reply is a download or empty, and not a page")
        await self.until(self._is_parsed, None)
        self.check()

    async def _is_parsed(self) -> bool:
        if self.traffic.coming or not self.traffic.document:
            return False
        if self.traffic.document.error and self.traffic.document.status == 200:
            return True  # a page that is cut short may stay loading for good
        return bool(await self._evaluate(scripts.IS_PARSED))

    def check(self) -> None:
        """Raise why the last navigation failed, if it did. A status is no failure here."""
        document = self.traffic.document
        if document and document.error:
            if failure := self._proxy.failure_of(document.url):
                raise failure
            if (document.status or 0) < 400:
                hint = " (verify_tls: false accepts it)" if "_CERT_" in document.error else ""
                raise DownloadFailedError(f"the browser could not load it: {document.error}{hint}")

    async def settle(self) -> None:
        """Wait until the page has no request open, no timer soon due, and has stopped changing."""
        render, traffic, began = self._trip.render, self.traffic, time.monotonic()
        soft, hard = began + render.wait_ms / 1000, began + self.settle_secs

        async def is_settled() -> bool:
            nonlocal soft
            now = time.monotonic()
            if traffic.awaits_data:  # its scripts will need a moment to show what comes
                soft = max(soft, now + 5 * _QUIET_SECS)
            if now >= soft:
                return True
            if traffic.awaits_anything or now - max(began, traffic.last_activity) < _QUIET_SECS:
                return False
            arguments = f"{_QUIET_SECS * 1000}, {(soft - now) * 1000}"
            return not await self._evaluate(f"window[Symbol.for('ujin.busy')]?.({arguments})")

        await self.until(is_settled, hard - began)
        await self.until(self._is_parsed, None)  # a script may have led on to another page

    @property
    def settle_secs(self) -> float:
        return max(self._trip.render.wait_ms, self._trip.render.network_ms) / 1000

    async def until(self, test: Callable[[], Awaitable[object]], seconds: float | None) -> bool:
        """Whether `test` came true in time. It may fail while one page gives way to the next."""
        end = None if seconds is None else time.monotonic() + seconds
        while True:
            document = self.traffic.document
            try:
                if await test():
                    return True
            except Exception as error:
                is_moving = self.traffic.coming or self.traffic.document is not document
                if not (is_moving or "context" in str(error) or "navigat" in str(error)):
                    raise
                await self._devtools.send("Browser.getVersion")  # it fails if the page has gone
            if end is not None and time.monotonic() >= end:
                return False
            await asyncio.sleep(_POLL_SECS)

    async def read(self, most: int) -> tuple[str, str]:
        """The URL and the HTML of one moment. A page that is too long is not even sent over."""
        found: list[Any] = []

        async def attempt() -> bool:
            found[:] = await self._evaluate(
                f"[location.href, {scripts.AT_MOST}({scripts.CONTENT}, {most or 1e9})]"
            )
            return True

        await self.until(attempt, None)
        if found[1] is None:
            raise DownloadCancelledError(too_large(most))
        return self._shown(found[0]), found[1]

    async def content(self) -> str:
        return (await self.read(self._trip.plan.limit))[1]

    async def final_url(self) -> str:
        return self._shown(await self._evaluate("location.href"))

    def _shown(self, url: str) -> str:
        """Chromium has an address of its own for the page that stands for an error."""
        return self.traffic.document.url if self.traffic.document and url[:4] != "http" else url

    async def eval_js(self, script: str, *, most: int = 0) -> Any:
        """An expression, a function to call, or statements that may `return` or `await`.

        A value that is not JSON of at most `most` characters comes back as None.
        """
        is_function, most = bool(_FUNCTION.match(script)), most or self._trip.plan.limit
        arguments = json.dumps([script, is_function, most or 1e9])
        value, thrown = await self._evaluate(f"({scripts.RUN})(...{arguments}, {scripts.AT_MOST})")
        if thrown:
            raise PageError(thrown.partition("\n")[0])
        return value and parse_json(value)

    async def _evaluate(self, expression: str) -> Any:
        asked = {"expression": expression, "returnByValue": True, "awaitPromise": True}
        reply = await self._devtools.send("Runtime.evaluate", asked)
        if "exceptionDetails" in reply:
            thrown = reply["result"].get("description") or reply["exceptionDetails"]["text"]
            raise PageError(thrown.partition("\n")[0])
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
        index = await self._usable(selector, timeout_ms)
        if await self._on_matches(selector, scripts.IS_REACHABLE % index):
            await self._click(selector, index)
        else:  # a cookie banner, most likely, lies over it
            await self._on_matches(selector, f"found => found[{index}].click()")

    async def fill(self, selector: str, value: str, timeout_ms: float = ELEMENT_MS) -> None:
        index = await self._usable(selector, timeout_ms)
        fault = await self._on_matches(selector, scripts.SET_VALUE % (index, json.dumps(value)))
        if fault is None:
            await self._fill(selector, index, value)
        elif fault:
            raise PageError(fault)

    async def press(self, selector: str, key: str, timeout_ms: float = ELEMENT_MS) -> None:
        key = re.sub(r"\b[a-z](?=\w)", lambda first: first[0].upper(), key)
        await self._press(selector, await self._usable(selector, timeout_ms), key)

    async def _usable(self, selector: str, timeout_ms: float) -> int:
        """Which of the matches is the first that a person could use."""
        if not await self.until(lambda: self.is_enabled(selector), timeout_ms / 1000):
            raise PageError(f"nothing usable matched {selector!r} within {timeout_ms:g} ms")
        first = f"found => found.findIndex(e => {scripts.SHOWN}(e) && {scripts.ENABLED}(e))"
        return max(0, int(await self._on_matches(selector, first)))

    async def scroll_into_view(self, selector: str, *, last: bool = False) -> None:
        scroll = f"found => found.at({-int(last)})?.scrollIntoView({{behavior: 'instant'}})"
        await self._on_matches(selector, scroll)

    async def scroll_to_bottom(self) -> None:
        await self._evaluate("scrollTo({top: 1e9, behavior: 'instant'})")

    async def harvest(self, selector: str) -> list[dict[str, str | None]]:
        """`{text, href}` for each match."""
        return list(await self._on_matches(selector, scripts.HARVEST))

    async def mark_hidden(self) -> None:
        await self._evaluate(scripts.MARK_HIDDEN)

    async def screenshot(self, format: str = "png", quality: int = 100) -> bytes:
        """Of the viewport."""
        asked: Message = {"format": format} | ({} if format == "png" else {"quality": quality})
        return b64decode((await self._devtools.send("Page.captureScreenshot", asked))["data"])


def as_xpath(selector: str) -> str | None:
    for prefix in ("xpath:", "xpath="):
        if selector.startswith(prefix):
            return selector.removeprefix(prefix)
    return selector if selector.startswith(("/", "(")) else None

"""The actions that a browser recipe can use, one class for each."""

import asyncio
import inspect
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from ujin.config import Config, Text
from ujin.handlers.browser.page import ELEMENT_MS, BrowserPage
from ujin.handlers.browser.rows import RowCollector, count_recycled
from ujin.registry import ACTIONS, BuildContext
from ujin.utils.threads import block
from ujin.utils.values import plain

Details = dict[str, Any] | None

#: The time that a step may take on top of its own `timeout_ms` or `ms`.
_STEP_SECS = 30
_MAX_RESULT_CHARS = 10_000
_SLOW_SECS = 15
_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class StepContext(NamedTuple):
    page: BrowserPage
    #: The context for plugin actions, which includes this page.
    build_context: BuildContext
    screenshots: Path


class RecipeStep(Config):
    """The base class of actions. Its fields are the step's keys, and `run` performs it."""

    @property
    def seconds(self) -> float:
        waits = (getattr(self, name, 0) for name in ("timeout_ms", "ms"))
        return _STEP_SECS + float(sum(waits)) / 1000

    async def run(self, context: StepContext) -> Details:
        raise NotImplementedError


class Goto(RecipeStep):
    url: Text

    async def run(self, context: StepContext) -> None:
        page, before = context.page, await context.page.final_url()
        try:
            await page.goto(self.url)
        except Exception:
            if page.traffic.document and page.traffic.document.error:
                await page.goto(before)  # later steps could not run on an error page
            raise


class Wait(RecipeStep):
    ms: NonNegativeFloat

    async def run(self, context: StepContext) -> None:
        await asyncio.sleep(self.ms / 1000)


class Scroll(RecipeStep):
    async def run(self, context: StepContext) -> Details:
        async with RowCollector(context.page, _STEP_SECS - 5) as rows:
            await context.page.scroll_to_bottom()
            await context.page.settle()
            stopped = await rows.fetch_skipped()
        return {"stopped": stopped} if stopped else None


class WaitForSelector(RecipeStep):
    selector: Text
    timeout_ms: NonNegativeFloat = 30_000

    async def run(self, context: StepContext) -> None:
        await context.page.wait_for_selector(self.selector, self.timeout_ms)


class _ElementStep(RecipeStep):
    selector: Text
    timeout_ms: NonNegativeFloat = ELEMENT_MS


class Click(_ElementStep):
    async def run(self, context: StepContext) -> None:
        await context.page.click(self.selector, self.timeout_ms)
        await context.page.settle()


class FillField(_ElementStep):
    value: Text = Field(repr=False)

    async def run(self, context: StepContext) -> None:
        await context.page.fill(self.selector, self.value, self.timeout_ms)


class Press(_ElementStep):
    key: Text

    async def run(self, context: StepContext) -> None:
        await context.page.press(self.selector, self.key, self.timeout_ms)
        await context.page.settle()


class EvalJs(RecipeStep):
    script: Text

    async def run(self, context: StepContext) -> Details:
        return {"result": await context.page.eval_js(self.script, max_chars=_MAX_RESULT_CHARS)}


class TakeScreenshot(RecipeStep):
    name: Text = "screenshot"

    async def run(self, context: StepContext) -> Details:
        name = re.sub(r"[^\w-]+", "_", self.name.removesuffix(".png"))[:60]
        path = context.screenshots / f"{name}.png"
        await block(lambda: path.parent.mkdir(parents=True, exist_ok=True))
        await block(path.write_bytes, await context.page.screenshot())
        return {"path": str(path)}


class _Loop(RecipeStep):
    results: Text | None = None
    timeout_ms: PositiveFloat
    settle_ms: PositiveFloat = 800

    async def repeat(
        self,
        page: BrowserPage,
        request_more: Callable[[], Awaitable[str | None]],
        max_rounds: int,
        limit_reason: str,
    ) -> Details:
        """Call `request_more` until the page stops growing or the call returns a stop reason."""
        iterations, stopped, end = 0, None, time.monotonic() + self.timeout_ms / 1000
        while not stopped:
            before, left = await self._count(page), end - time.monotonic()
            if iterations >= max_rounds:
                stopped = await self.stop_reason(page) or limit_reason
            elif not (stopped := "timeout" if left <= 0 else await request_more()):
                iterations += 1
                if not await self._grows(page, before, left):
                    is_late = time.monotonic() >= end
                    stopped = "timeout" if is_late else await self.stop_reason(page) or "stable"
        await page.settle()
        count = await self._count(page) if self.results else None
        return {"iterations": iterations, "final_count": count, "stopped": stopped}

    async def stop_reason(self, page: BrowserPage) -> str | None:
        return None

    async def _count(self, page: BrowserPage) -> int:
        return await page.query_count(self.results or "body *")

    async def _grows(self, page: BrowserPage, before: int, max_secs: float) -> bool:
        async def has_grown() -> bool:
            return await self._count(page) > before

        async def has_grown_or_is_done() -> bool:
            return not page.traffic.awaits_data or await has_grown()

        quiet, end = 4 * self.settle_ms / 1000, time.monotonic() + max_secs
        if await page.until(has_grown, min(quiet, max_secs)):
            return True
        if not page.traffic.awaits_data:
            return False
        # Wait longer for a slow server, but not forever for a request that the page keeps open.
        await page.until(has_grown_or_is_done, min(_SLOW_SECS, end - time.monotonic()))
        return await page.until(has_grown, min(quiet / 4, end - time.monotonic()))


class LoadMore(_Loop):
    button: Text
    max_clicks: NonNegativeInt = 200
    timeout_ms: PositiveFloat = 60_000

    async def run(self, context: StepContext) -> Details:
        page = context.page

        async def click() -> str | None:
            # While it loads, a page often hides or disables its button.
            if not await page.until(lambda: page.is_enabled(self.button), self.settle_ms / 1000):
                await page.settle()
            if not (stopped := await self.stop_reason(page)):
                await page.click(self.button)
            return stopped

        return await self.repeat(page, click, self.max_clicks, "max_clicks")

    async def stop_reason(self, page: BrowserPage) -> str | None:
        if await page.is_enabled(self.button):
            return None
        return "disabled" if await page.is_visible(self.button) else "button_gone"


class ScrollToBottom(_Loop):
    max_scrolls: NonNegativeInt = 50
    timeout_ms: PositiveFloat = 30_000

    async def run(self, context: StepContext) -> Details:
        page = context.page
        rows = RowCollector(page, self.timeout_ms / 1000)

        async def scroll() -> str | None:
            await rows.start_round()
            # Scroll up for one frame first, or a page already at its end gets no scroll event.
            await page.eval_js(f"scrollBy({{top: -innerHeight, behavior: 'instant'}}); {_FRAME}")
            if self.results:  # the list may scroll within the page
                await page.scroll_into_view(self.results, last=True)
            await page.scroll_to_bottom()
            return await rows.fetch_skipped()

        async with rows:
            return await self.repeat(page, scroll, self.max_scrolls, "max_scrolls")

    async def _count(self, page: BrowserPage) -> int:
        return await super()._count(page) + await count_recycled(page)


class PluginStep(RecipeStep):
    name: str
    params: dict[str, Any]

    @property
    def seconds(self) -> float:
        timeout_ms = self.params.get("timeout_ms")
        return _STEP_SECS + (timeout_ms / 1000 if isinstance(timeout_ms, int | float) else 60)

    async def run(self, context: StepContext) -> Details:
        _, handler = ACTIONS.build(self.name, self.params, context.build_context)
        details = handler(context.page, **self.params)
        details = await details if inspect.isawaitable(details) else details
        return plain(details) if isinstance(details, Mapping) else None


STEPS: dict[str, type[RecipeStep]] = {
    "click": Click,
    "eval_js": EvalJs,
    "fill": FillField,
    "goto": Goto,
    "load_more": LoadMore,
    "press": Press,
    "screenshot": TakeScreenshot,
    "scroll": Scroll,
    "scroll_to_bottom": ScrollToBottom,
    "wait_for_selector": WaitForSelector,
    "wait_ms": Wait,
}


async def prime(page: BrowserPage) -> None:
    """Scroll down one screen at a time, to trigger the page's lazy loading."""
    step = "scrollBy({top: innerHeight, behavior: 'instant'})"
    at_end = "scrollY + innerHeight >= document.scrollingElement.scrollHeight - 1"
    for _ in range(50):
        if await page.eval_js(f"{step}; {_FRAME}.then(() => {at_end})"):
            break
    await page.settle()
    await page.eval_js("scrollTo({top: 0, behavior: 'instant'})")

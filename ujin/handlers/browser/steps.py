"""What each action of a recipe does."""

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
from ujin.registry import ACTIONS, BuildContext
from ujin.utils.threads import block
from ujin.utils.values import plain

Details = dict[str, Any] | None

#: What a step may take beyond any wait that it is given.
_STEP_SECS = 30
_LONGEST_RESULT = 10_000
_SLOW_SECS = 15
_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class Stage(NamedTuple):
    page: BrowserPage
    #: For plugins, with this page in it.
    context: BuildContext
    screenshots: Path


class RecipeStep(Config):
    @property
    def seconds(self) -> float:
        waits = (getattr(self, name, 0) for name in ("timeout_ms", "ms"))
        return _STEP_SECS + float(sum(waits)) / 1000

    async def take(self, stage: Stage) -> Details:
        raise NotImplementedError


class Goto(RecipeStep):
    url: Text

    async def take(self, stage: Stage) -> None:
        page, before = stage.page, await stage.page.final_url()
        try:
            await page.goto(self.url)
        except Exception:
            if page.traffic.document and page.traffic.document.error:
                await page.goto(before)  # nothing could carry on from an error page
            raise


class Wait(RecipeStep):
    ms: NonNegativeFloat

    async def take(self, stage: Stage) -> None:
        await asyncio.sleep(self.ms / 1000)


class Scroll(RecipeStep):
    async def take(self, stage: Stage) -> None:
        await stage.page.scroll_to_bottom()
        await stage.page.settle()


class WaitForSelector(RecipeStep):
    selector: Text
    timeout_ms: NonNegativeFloat = 30_000

    async def take(self, stage: Stage) -> None:
        await stage.page.wait_for_selector(self.selector, self.timeout_ms)


class _OnElement(RecipeStep):
    selector: Text
    timeout_ms: NonNegativeFloat = ELEMENT_MS


class Click(_OnElement):
    async def take(self, stage: Stage) -> None:
        await stage.page.click(self.selector, self.timeout_ms)
        await stage.page.settle()


class FillField(_OnElement):
    value: Text = Field(repr=False)

    async def take(self, stage: Stage) -> None:
        await stage.page.fill(self.selector, self.value, self.timeout_ms)


class Press(_OnElement):
    key: Text

    async def take(self, stage: Stage) -> None:
        await stage.page.press(self.selector, self.key, self.timeout_ms)
        await stage.page.settle()


class EvalJs(RecipeStep):
    script: Text

    async def take(self, stage: Stage) -> Details:
        return {"result": await stage.page.eval_js(self.script, most=_LONGEST_RESULT)}


class TakeScreenshot(RecipeStep):
    name: Text = "screenshot"

    async def take(self, stage: Stage) -> Details:
        name = re.sub(r"[^\w-]+", "_", self.name.removesuffix(".png"))[:60]
        path = stage.screenshots / f"{name}.png"
        await block(lambda: path.parent.mkdir(parents=True, exist_ok=True))
        await block(path.write_bytes, await stage.page.screenshot())
        return {"path": str(path)}


class _Loop(RecipeStep):
    results: Text | None = None
    timeout_ms: PositiveFloat
    settle_ms: PositiveFloat = 800

    async def repeat(
        self, page: BrowserPage, once: Callable[[], Awaitable[str | None]], most: int, too_many: str
    ) -> Details:
        """`once` asks the page for more, or says why it cannot."""
        iterations, stopped, end = 0, None, time.monotonic() + self.timeout_ms / 1000
        while not stopped:
            before, left = await self._count(page), end - time.monotonic()
            if iterations >= most:
                stopped = await self.ended(page) or too_many
            elif not (stopped := "timeout" if left <= 0 else await once()):
                iterations += 1
                if not await self._grows(page, before, left):
                    is_late = time.monotonic() >= end
                    stopped = "timeout" if is_late else await self.ended(page) or "stable"
        await page.settle()
        count = await self._count(page) if self.results else None
        return {"iterations": iterations, "final_count": count, "stopped": stopped}

    async def ended(self, page: BrowserPage) -> str | None:
        return None

    async def _count(self, page: BrowserPage) -> int:
        return await page.query_count(self.results or "body *")

    async def _grows(self, page: BrowserPage, before: int, most_secs: float) -> bool:
        async def has_grown() -> bool:
            return await self._count(page) > before

        async def has_grown_or_is_done() -> bool:
            return not page.traffic.awaits_data or await has_grown()

        quiet, end = 4 * self.settle_ms / 1000, time.monotonic() + most_secs
        if await page.until(has_grown, min(quiet, most_secs)):
            return True
        if not page.traffic.awaits_data:
            return False
        # The server is slow. But a request that the page keeps open must not use up the time.
        await page.until(has_grown_or_is_done, min(_SLOW_SECS, end - time.monotonic()))
        return await page.until(has_grown, min(quiet / 4, end - time.monotonic()))


class LoadMore(_Loop):
    button: Text
    max_clicks: NonNegativeInt = 200
    timeout_ms: PositiveFloat = 60_000

    async def take(self, stage: Stage) -> Details:
        page = stage.page

        async def click() -> str | None:
            # While it loads, a page often hides or disables its button.
            if not await page.until(lambda: page.is_enabled(self.button), self.settle_ms / 1000):
                await page.settle()
            if not (stopped := await self.ended(page)):
                await page.click(self.button)
            return stopped

        return await self.repeat(page, click, self.max_clicks, "max_clicks")

    async def ended(self, page: BrowserPage) -> str | None:
        if await page.is_enabled(self.button):
            return None
        return "disabled" if await page.is_visible(self.button) else "button_gone"


class ScrollToBottom(_Loop):
    max_scrolls: NonNegativeInt = 50
    timeout_ms: PositiveFloat = 30_000

    async def take(self, stage: Stage) -> Details:
        page = stage.page

        async def scroll() -> None:
            # A page that is at its end already gets no event, unless it has left it for a frame.
            await page.eval_js(f"scrollBy({{top: -innerHeight, behavior: 'instant'}}); {_FRAME}")
            if self.results:  # the list may scroll within the page
                await page.scroll_into_view(self.results, last=True)
            await page.scroll_to_bottom()

        return await self.repeat(page, scroll, self.max_scrolls, "max_scrolls")


class PluginStep(RecipeStep):
    name: str
    params: dict[str, Any]

    @property
    def seconds(self) -> float:
        asked = self.params.get("timeout_ms")
        return _STEP_SECS + (asked / 1000 if isinstance(asked, int | float) else 60)

    async def take(self, stage: Stage) -> Details:
        _, handler = ACTIONS.build(self.name, self.params, stage.context)
        details = handler(stage.page, **self.params)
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
    """Scroll down a screen at a time, so that whatever loads when it is seen does."""
    step = "scrollBy({top: innerHeight, behavior: 'instant'})"
    at_end = "scrollY + innerHeight >= document.scrollingElement.scrollHeight - 1"
    for _ in range(50):
        if await page.eval_js(f"{step}; {_FRAME}.then(() => {at_end})"):
            break
    await page.settle()
    await page.eval_js("scrollTo({top: 0, behavior: 'instant'})")

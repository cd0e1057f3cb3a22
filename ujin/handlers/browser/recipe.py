"""Runs a recipe: the list of actions, such as clicks, that run on a page before it is read."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ujin.config import suggest
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, UjinError
from ujin.handlers.browser.steps import STEPS, Details, PluginStep, RecipeStep, StepContext
from ujin.registry import ACTIONS, PLUGIN

logger = logging.getLogger(__name__)


class Recipe:
    """A parsed list of actions. An unknown or failing step is logged, and the rest still run."""

    def __init__(self, actions: Sequence[Mapping[str, Any]]) -> None:
        self._steps = [(str(action.get("action")), _parse(action)) for action in actions]
        #: The longest time that all the steps can take.
        self.seconds = sum(step.seconds for _, step in self._steps if isinstance(step, RecipeStep))

    async def run(self, context: StepContext, host: str) -> list[dict[str, Any]]:
        log = []
        for name, step in self._steps:
            started_at = time.monotonic()
            details, error = await _attempt(step, context)
            elapsed = round((time.monotonic() - started_at) * 1000)
            entry = {"action": name, "ok": not error, "elapsed_ms": elapsed, "error": error}
            log.append(entry | {k: v for k, v in (details or {}).items() if k not in entry})
            if error:
                logger.warning("%s: the step %s failed: %s", host, name, error)
            else:  # a loop that stopped early, or never ran, may have missed results
                is_cut = log[-1].get("stopped") in ("timeout", "max_clicks", "max_scrolls")
                is_cut |= log[-1].get("iterations") == 0
                logger.log(logging.INFO if is_cut else logging.DEBUG, "%s: %s", host, log[-1])
        return log


def gaps_in(log: list[dict[str, Any]]) -> list[str]:
    """List the failures that may leave content out. Other steps, like a login, may fail safely."""
    late = (f"{s['action']} reached its timeout_ms" for s in log if s.get("stopped") == "timeout")
    lost = ("a goto did not arrive" for s in log if s["action"] == "goto" and not s["ok"])
    return sorted({*late, *lost})


def _parse(action: Mapping[str, Any]) -> RecipeStep | ConfigError:
    name = str(action.get("action"))
    params = {key: value for key, value in action.items() if key != "action"}
    if name not in STEPS and name.removeprefix(PLUGIN) in ACTIONS.plugins:
        return PluginStep(name=name, params=params)
    if name not in STEPS:
        known = [*STEPS, *ACTIONS.plugins]
        hint = (
            suggest(name, known) or f"; a step is {{action: NAME}}, with one of {', '.join(known)}"
        )
        return ConfigError(f"unknown action {name!r}{hint}")
    try:
        return STEPS[name].parse(params)
    except ConfigError as error:
        return error


async def _attempt(
    step: RecipeStep | ConfigError, context: StepContext
) -> tuple[Details, str | None]:
    if isinstance(step, ConfigError):
        return None, str(step)
    try:
        async with asyncio.timeout(step.seconds):
            return await step.run(context), None
    except TimeoutError:
        return None, f"it took over {math.ceil(step.seconds)} s"
    except Exception as error:  # engines and plugins raise their own errors
        return None, first_line(error)


def first_line(error: BaseException) -> str:
    """Return an error's first line. The rest is a stack, or a log that may quote a password."""
    text = str(error).removeprefix("Message: ").strip().partition("\n")[0][:300]
    is_ours = isinstance(error, UjinError) or type(error).__module__.startswith("scrapy")
    return secrets.hide(text if is_ours and text else f"{type(error).__name__}: {text}")

"""Converts changedetection.io's browser steps to a recipe."""

import json
import re
from typing import Any

from ujin.jobs.importing.changedetection_model import BrowserStep, Watch

_FIND_ALL = """const all = selector => {
  if (!selector.startsWith('/')) return [...document.querySelectorAll(selector)];
  const found = document.evaluate(selector, document, null, 7);
  return Array.from({length: found.snapshotLength}, (_, n) => found.snapshotItem(n));
};
"""
#: The steps that have no action of their own, as scripts that are given the matching `elements`.
_SCRIPTS = {
    "Click element if exists": "elements[0]?.click();",
    "Check checkbox": "if (!elements[0].checked) elements[0].click();",
    "Uncheck checkbox": "if (elements[0].checked) elements[0].click();",
    "Remove elements": "elements.forEach(element => element.remove());",
}
_AFTER_A_SCRIPT = {"action": "wait_ms", "ms": 1500}


def actions_of(watch: Watch, url: str, delay: float, lost: list[str]) -> list[dict[str, Any]]:
    """Return the recipe of a watch that is rendered, and add to `lost` each step that it lacks."""
    actions: list[dict[str, Any]] = []
    if watch.webdriver_js_execute_code:
        actions.append({"action": "eval_js", "script": watch.webdriver_js_execute_code})
    if delay > 0:
        actions.append({"action": "wait_ms", "ms": round(delay * 1000)})
    steps = [step for step in watch.browser_steps if step.operation not in ("", "Choose one")]
    focused = "body"
    for number, step in enumerate(steps, 1):
        if number == 1 and step.operation == "Goto site":
            continue
        is_template = re.search(r"\{[{%]", f"{step.selector} {step.optional_value}")
        if is_template or not (converted := _actions(step, url, focused)):
            lost.append(f"browser step {number} ({step.operation}) is not carried over")
            continue
        actions += converted
        focused = converted[0]["selector"] if converted[0]["action"] == "fill" else focused
    return actions


def _actions(step: BrowserStep, url: str, focused: str) -> list[dict[str, Any]]:
    selector, value = re.sub(r"^(?:xpath|css)[=:]", "", step.selector.strip()), step.optional_value
    match step.operation:
        case "Goto site":
            return [{"action": "goto", "url": url}]
        case "Goto URL" if value:
            return [{"action": "goto", "url": value}]
        case "Click element" if selector:
            return [{"action": "click", "selector": selector}]
        case "Click element containing text" if value:
            return [{"action": "click", "selector": _containing(value)}]
        case "Click element containing text if exists" if value:
            return _script("Click element if exists", _containing(value))
        case "Enter text in field" | "Select by label" | "<select> by option text" if selector:
            return [{"action": "fill", "selector": selector, "value": value}]
        case "Press Enter":
            return [{"action": "press", "selector": focused, "key": "Enter"}]
        case "Execute JS" if value:
            return [{"action": "eval_js", "script": value}, _AFTER_A_SCRIPT]
        case "Scroll down":
            return [{"action": "scroll"}]
        case "Wait for seconds" if re.fullmatch(r"\d{0,5}(?:\.\d+)?", value.strip()):
            return [{"action": "wait_ms", "ms": round(float(value.strip() or 1) * 1000)}]
        case "Wait for text" | "Wait for text in element" if value:
            return [{"action": "wait_for_selector", "selector": _containing(value)}]
    return _script(step.operation, selector) if selector and step.operation in _SCRIPTS else []


def _script(operation: str, selector: str) -> list[dict[str, Any]]:
    script = f"{_FIND_ALL}const elements = all({json.dumps(selector)});\n{_SCRIPTS[operation]}"
    return [{"action": "eval_js", "script": f"() => {{\n{script}\n}}"}, _AFTER_A_SCRIPT]


def _containing(words: str) -> str:
    """Return the XPath of the innermost elements whose text has these words, in any case."""
    lower = " ".join(words.lower().split())
    letters = "".join(sorted({c for c in lower if c.isalpha() and len(c.upper()) == 1}))
    parts = """, '"', """.join(f'"{part}"' for part in lower.split('"'))
    literal = f"concat({parts})" if '"' in lower else parts
    text = "normalize-space(concat(., self::input/@value))"
    test = f'contains(translate({text}, "{letters.upper()}", "{letters}"), {literal})'
    return f"//body//*[not(self::script or self::style)][{test}][not(.//*[{test}])]"

"""Converts a chain of urlwatch's filters, which work on markup until `html2text`."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ujin.errors import ConfigError
from ujin.jobs.importing import queries
from ujin.poll.filters import TextFilter

#: The option that a filter's bare value stands for.
_MAIN_OPTIONS = {
    "css": "selector",
    "xpath": "path",
    "grep": "re",
    "grepi": "re",
    "re.sub": "pattern",
    "re.findall": "pattern",
    "jq": "query",
    "html2text": "method",
    "format-json": "indentation",
    "sort": "separator",
    "remove-duplicate-lines": "separator",
    **{f"element-by-{name}": name for name in ("id", "class", "style", "tag")},
}
_REGEX_FILTERS = {"grep", "grepi", "re.sub", "re.findall"}
# Unless a regex reads their output, these change how a text looks, but not when it changes.
_COSMETIC = {"strip", "striplines", "reverse", "sha1sum", "hexdump"}
_FIXED_STEPS: dict[str, list[Any]] = {
    "strip": [{"replace": r"\A\s+|(?<!\s)\s+\Z"}],
    "striplines": [{"replace": r"(?m)^[^\S\n]+|(?<![^\S\n])[^\S\n]+$"}],
    "reverse": [],
    "beautify": [{"replace": {"pattern": r"<[^<>]*>", "to": r"\n\g<0>\n"}}],
    "pretty-xml": [{"replace": {"pattern": r">\s*<", "to": r">\n<"}}],
}


class FilterChain:
    """The `filters` that do the work of a job's `filter`, as far as any can."""

    def __init__(self, given: Any) -> None:
        self.steps: list[Any] = []
        self.lost: list[str] = []
        filters = list(named_filters(given))
        self._names = [name for name, _ in filters]
        for position, (name, options) in enumerate(filters):
            later = self._names[position + 1 :]
            if name in _COSMETIC and _REGEX_FILTERS.isdisjoint(later):
                continue
            if (steps := _valid(_steps(name, options))) is None:
                # Later filters were written for its output, and might hide changes in its input.
                self.lost = [f"the filter {name}"]
                self.lost += [f"the filter {n} after it" for n in later if n not in _COSMETIC]
                break
            self.steps += steps

    @property
    def json_path(self) -> str | None:
        """The JSONPath that does all of the chain's work, if there is one."""
        steps = [step["jsonpath"] for step in self.steps if "jsonpath" in step]
        paths = [step["path"] for step in steps if "path" in step]
        return paths[0] if len(steps) == len(self.steps) and len(paths) == 1 else None

    def compare_keys(self) -> dict[str, Any]:
        if self.steps:
            return {"filters": self.steps}
        if "hexdump" in self._names:
            return {"compare": "bytes"}
        return {"compare": "text" if self.lost else "html"}


def named_filters(given: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the options of each filter."""
    if isinstance(given, str):  # the older form, as in `css:body,html2text`
        given = [dict([part.strip().partition(":")[::2]]) for part in given.split(",")]
    for entry in given if isinstance(given, list) else [given]:
        for name, value in entry.items() if isinstance(entry, Mapping) else [(str(entry), None)]:
            if not isinstance(value, dict):
                value = {} if value in (None, "") else {_MAIN_OPTIONS.get(name, ""): value}
            yield name, value


def _steps(name: str, options: dict[str, Any]) -> list[Any] | None:
    main = options.get(_MAIN_OPTIONS.get(name, ""))
    match name:
        case "css" | "xpath" if main:
            return _select(name, str(main), options)
        case "element-by-tag":
            return [{"select": main}]
        case "element-by-id" | "element-by-class" | "element-by-style" if main:
            value = json.dumps(str(main), ensure_ascii=False)
            return [{"select": f"[{_MAIN_OPTIONS[name]}={value}]"}]
        case "html2text":
            # Its default method only strips the tags, and so keeps the lines of the source.
            if main in (None, "re", "bs4"):
                return ["strip_tags"]
            return [
                "links" if main == "pyhtml2text" and not options.get("ignore_links") else "text"
            ]
        case "grep" | "grepi":
            return [{"keep" if name == "grep" else "drop": main}]
        case "re.sub" | "re.findall":
            step = {"pattern": main, "to": options["repl"]} if options.get("repl") else main
            return [{"replace" if name == "re.sub" else "extract": step}]
        case "sort" | "remove-duplicate-lines":
            split = {"replace": {"pattern": re.escape(str(main)), "to": r"\n"}}
            return [
                *([] if main in (None, "\n") else [split]),
                "sort" if name == "sort" else "unique",
            ]
        case "format-json":
            return [{"jsonpath": {"indent": 4 if main is None else main or 1}}]
        case "jq" if path := queries.jq(str(main)):
            return [{"jsonpath": {"path": path, "indent": 0}}]
        case "pdf2text" if not options.get("password"):
            return []  # ujin reads the text of any PDF
    return _FIXED_STEPS.get(name)


def _select(name: str, selector: str, options: dict[str, Any]) -> list[Any] | None:
    def converted(expression: str) -> str | None:
        # ujin reads XML without the namespaces of its elements.
        for prefix in namespaces if isinstance(namespaces, dict) else ():
            expression = re.sub(rf"(?<![\w@-]){re.escape(prefix)}[:|](?=[\w*])", "", expression)
        return queries.css(expression) if name == "css" else queries.xpath(expression)

    namespaces = options.get("namespaces")
    step: dict[str, Any] = {"selector": converted(selector)}
    if exclude := options.get("exclude"):
        step["exclude"] = converted(str(exclude))
    if None in step.values():
        return None
    names = {"skip": "skip", "maxitems": "limit", "sort": "sort"}
    step |= {new: options[old] for old, new in names.items() if options.get(old)}
    return [{"select": step if len(step) > 1 else step["selector"]}]


def _valid(steps: list[Any] | None) -> list[Any] | None:
    try:
        for step in steps or ():
            if isinstance(step, dict):
                TextFilter.parse(step)
    except ConfigError:
        return None
    return steps

"""Fills in the `${NAME}` and `{{ name }}` placeholders in the values of a config file."""

import logging
import os
import re
from collections.abc import Mapping
from typing import Any

from ujin.config import SpelledFloat
from ujin.config.secrets import secrets
from ujin.utils.values import as_text

logger = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(
    r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<fallback>[^}]*))?\}|\{\{\s*(?P<column>[\w-]+)\s*\}\}",
    re.ASCII,
)
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,18})", re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)?(\.\d+([eE][-+]?\d+)?|(?<=\d)[eE][-+]?\d+)", re.ASCII)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


class Unexpanded(str):
    """A value with placeholders, to be filled once its job's matrix row is known."""

    quoted: bool


class Expanded(str):
    """A value whose `${VARIABLES}` have been filled in from the environment."""

    #: The value with each of those variables left as `${NAME}`.
    template: str
    #: Whether any of the variables was unset or empty, and had no fallback.
    incomplete: bool
    #: The value and the `${NAME}` of each variable that is set.
    variables: list[tuple[str, str]]


def is_incomplete(value: Any) -> bool:
    """Return whether a variable was missing from any text within a config value."""
    if isinstance(value, Mapping | list):
        return any(map(is_incomplete, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Expanded) and value.incomplete


def typed(text: str, *, words: bool = True) -> Any:
    """Convert unquoted text to a number or, with `words`, to a boolean or null, if it is one."""
    if _INTEGER.fullmatch(text) and text != "-0":
        return int(text)
    if _DECIMAL.fullmatch(text):
        return SpelledFloat(text)
    return _WORDS.get(text.lower(), text) if words else text


class Interpolator:
    """Fills in the placeholders of one file. Inserted values are never expanded again."""

    def __init__(self, file: object) -> None:
        self._file, self._unset = file, set[str]()
        #: Each use of the environment so far: the value, and the placeholder.
        self.used: list[tuple[str, str]] = []

    def fill(
        self, text: Unexpanded, row: Mapping[str, Any] | None = None, *, reveal: bool = True
    ) -> Any:
        """Expand `text` from a matrix row and the environment.

        Without `reveal`, a variable that the environment sets is left as `${NAME}`.
        """
        row = row or {}

        def expand(match: re.Match[str]) -> str:
            if (name := match["name"] or match["column"]) in row:
                return getattr(row[name], "text", None) or as_text(row[name])
            return self._from_environment(match, reveal) if match["name"] else match[0]

        if (whole := _PLACEHOLDER.fullmatch(text)) and (whole["name"] or whole["column"]) in row:
            return row[whole["name"] or whole["column"]]
        filled = _PLACEHOLDER.sub(expand, str(text))
        # A variable that holds "null", or nothing, is still text.
        value = filled if text.quoted else typed(filled, words=False)
        return _traced(value, text, row) if reveal and isinstance(value, str) else value

    def _from_environment(self, match: re.Match[str], reveal: bool) -> str:
        name, fallback = match["name"], match["fallback"]
        if (value := os.environ.get(name)) is not None:
            self.used.append((value, label := f"${{{name}}}"))
            secrets.add(value, label)
            return value if reveal else label
        if fallback is None and name not in self._unset:
            self._unset.add(name)
            logger.warning("%s: ${%s} is not set, so it is read as empty", self._file, name)
        return fallback or ""


def _traced(value: str, text: Unexpanded, row: Mapping[str, Any]) -> str:
    """Return `value` as an `Expanded` that records the variables used, directly or by `row`."""
    missing, variables = list[bool](), list[tuple[str, str]]()

    def label(match: re.Match[str]) -> str:
        if (name := match["name"] or match["column"]) in row:
            missing.append(is_incomplete(cell := row[name]))
            variables.extend(getattr(cell, "variables", ()) if isinstance(cell, str) else ())
            return getattr(cell, "template", None) or getattr(cell, "text", None) or as_text(cell)
        if not match["name"]:
            return match[0]
        missing.append(match["fallback"] is None and not os.environ.get(name))
        if name in os.environ:
            variables.append((os.environ[name], f"${{{name}}}"))
        return f"${{{name}}}"

    if (template := _PLACEHOLDER.sub(label, str(text))) == value:
        return value
    expanded = Expanded(value)
    expanded.template, expanded.incomplete = template, any(missing)
    expanded.variables = variables
    return expanded

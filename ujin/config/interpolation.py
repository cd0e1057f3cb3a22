"""`${NAME}` and `{{ name }}` in the values of a config file."""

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
    #: Whether one of them was unset or empty, and had no fallback.
    incomplete: bool
    #: The value and the `${NAME}` of each of them that is set.
    variables: list[tuple[str, str]]


def is_incomplete(value: Any) -> bool:
    """Whether a variable was missing from any text within a config value."""
    if isinstance(value, Mapping | list):
        return any(map(is_incomplete, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Expanded) and value.incomplete


def typed(text: str, *, words: bool = True) -> Any:
    """The value of text that was written with no quotes."""
    if _INTEGER.fullmatch(text) and text != "-0":
        return int(text)
    if _DECIMAL.fullmatch(text):
        return SpelledFloat(text)
    return _WORDS.get(text.lower(), text) if words else text


class Interpolator:
    """Fills in the values of one file. What it puts in is never read for placeholders again."""

    def __init__(self, file: object) -> None:
        self._file, self._unset = file, set[str]()
        #: Each use of the environment so far: the value, and the placeholder.
        self.used: list[tuple[str, str]] = []

    def fill(
        self, text: Unexpanded, row: Mapping[str, Any] | None = None, *, reveal: bool = True
    ) -> Any:
        """Without `reveal`, a variable that the environment sets stays as its name."""
        row = row or {}

        def expand(found: re.Match[str]) -> str:
            if (name := found["name"] or found["column"]) in row:
                return getattr(row[name], "text", None) or as_text(row[name])
            return self._from_environment(found, reveal) if found["name"] else found[0]

        if (whole := _PLACEHOLDER.fullmatch(text)) and (whole["name"] or whole["column"]) in row:
            return row[whole["name"] or whole["column"]]
        filled = _PLACEHOLDER.sub(expand, str(text))
        # A variable that holds "null", or nothing, is still text.
        value = filled if text.quoted else typed(filled, words=False)
        return _traced(value, text, row) if reveal and isinstance(value, str) else value

    def _from_environment(self, found: re.Match[str], reveal: bool) -> str:
        name, fallback = found["name"], found["fallback"]
        if (value := os.environ.get(name)) is not None:
            self.used.append((value, label := f"${{{name}}}"))
            secrets.add(value, label)
            return value if reveal else label
        if fallback is None and name not in self._unset:
            self._unset.add(name)
            logger.warning("%s: ${%s} is not set, so it is read as empty", self._file, name)
        return fallback or ""


def _traced(value: str, text: Unexpanded, row: Mapping[str, Any]) -> str:
    """Mark `value` with the variables of `text`, and of the matrix cells that it uses."""
    missing, variables = list[bool](), list[tuple[str, str]]()

    def label(found: re.Match[str]) -> str:
        if (name := found["name"] or found["column"]) in row:
            missing.append(is_incomplete(cell := row[name]))
            variables.extend(getattr(cell, "variables", ()) if isinstance(cell, str) else ())
            return getattr(cell, "template", None) or getattr(cell, "text", None) or as_text(cell)
        if not found["name"]:
            return found[0]
        missing.append(found["fallback"] is None and not os.environ.get(name))
        if name in os.environ:
            variables.append((os.environ[name], f"${{{name}}}"))
        return f"${{{name}}}"

    if (template := _PLACEHOLDER.sub(label, str(text))) == value:
        return value
    expanded = Expanded(value)
    expanded.template, expanded.incomplete = template, any(missing)
    expanded.variables = variables
    return expanded

"""Reads a YAML config file, with its encoding, `${ENV}` variables and limits on its size.

Values are built straight from the parser's events. `yaml.load` would first build a tree of nodes
ten times their size, accept a repeated key silently, and read `no` and `010` by the rules of YAML
1.1.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from ujin.config.environment import Options
from ujin.config.interpolation import Interpolator, Unexpanded, typed
from ujin.errors import ConfigError
from ujin.utils.values import encodable_text

# JSON writes an emoji as two escapes, which only the slower parser accepts.
_SURROGATE = re.compile(r"\\u[dD][89abAB]")
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    "\xa0": "there is a non-breaking space, as in text pasted from a web page",
    r"""^[^"']*\{\{""": "put a value that has {{ }} in quotes",
    r":\s+\*[\s/]": "put a value that starts with * in quotes",
    "^```": "remove the Markdown fence",
    r"""[{\[][^"']*(\$\{|https?://[^\s"']*\?)""": "within { } or [ ], put URLs and ${…} in quotes",
    r'".*\\': "in 'single quotes' a backslash needs no escape",
}


class LocatedMapping(dict[str, Any]):
    """A mapping that knows its line, and the variables that were expanded within it."""

    __slots__ = ("line", "variables")
    line: int
    variables: list[tuple[str, str]]


def stamp(path: Path) -> object:
    """Return a value that changes whenever the file is saved, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@cache
def shipped(name: str) -> dict[str, Any]:
    """Load a file of ujin's own `profiles`, which may be in a zipped egg and have no path."""
    source = files("ujin.profiles").joinpath(f"{name}.yaml").read_bytes()
    return dict(yaml.load(source, _FAST_LOADER))


def read_bytes(path: Path, options: Options, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(options.max_config_bytes + 1)
    except FileNotFoundError:
        raise ConfigError(f"{what} not found: {path}") from None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > options.max_config_bytes:
        raise too_large(path, options)
    return raw


def read_config(path: Path, options: Options, what: str) -> str:
    raw = read_bytes(path, options, what)
    try:
        # YAML tells UTF-8, -16 and -32 apart as JSON does: by a BOM, or by where the zeros are.
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} is not UTF-8 text (line {line}); save it as UTF-8") from None


def parse_config(text: str, name: object, options: Options, *, expand: bool = True) -> Any:
    """Return the one document in `text`, or None if it has none. `name` is for error messages.

    Without `expand`, each value that has a placeholder is left `Unexpanded`.
    """
    loader = yaml.SafeLoader if _SURROGATE.search(text) else _FAST_LOADER
    text = text.rstrip("\x1a")  # the end-of-file mark of old Windows tools
    try:
        return _Builder(yaml.parse(text, loader), name, options, expand).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the C scanner reads ahead of the builder
            raise too_deep(name, options) from None
        mark = error.problem_mark or error.context_mark
        line, column, problem = mark.line if mark else 0, mark.column if mark else 0, error.problem
    except yaml.reader.ReaderError as error:
        before = text[: max(0, text.find(chr(error.character)))]
        line, column = before.count("\n"), len(before.rpartition("\n")[2])
        problem = f"found the control character U+{error.character:04X}"
    hint = likely_cause(text, line)
    raise ConfigError(
        f"invalid YAML in {name} (line {line + 1}, column {column + 1}): {problem}{hint}"
    )


def likely_cause(text: str, number: int) -> str:
    """Return a hint for a syntax error. The parser may report the line after the mistake."""
    for line in reversed(text.splitlines()[max(0, number - 1) : number + 1]):
        for pattern, hint in _HINTS.items():
            if re.search(pattern, line[:500]):
                return f"; {hint}"
    return ""


def too_large(name: object, options: Options) -> ConfigError:
    return ConfigError(f"{name} is over {options.max_config_bytes} bytes (UJIN_MAX_CONFIG_BYTES)")


def too_deep(name: object, options: Options) -> ConfigError:
    limit = options.max_config_depth
    return ConfigError(f"{name} is over {limit} levels deep (UJIN_MAX_CONFIG_DEPTH)")


def _syntax_error(event: yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    mark: Any = event.start_mark
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _text(scalar: yaml.ScalarEvent) -> str:
    if scalar.style == '"' and not scalar.value.isascii():  # join escaped surrogate pairs
        return encodable_text(scalar.value)
    return scalar.value


class _Builder:
    """Builds a document from parser events, counting its size and depth with aliases expanded."""

    def __init__(self, events: Iterator[Any], name: object, options: Options, expand: bool) -> None:
        self._events, self._name, self._options, self._expand = events, name, options, expand
        self._size = self._deepest = 0
        self._interpolator = Interpolator(name)
        self._variables = self._interpolator.used
        #: Each anchor's value, with the size, the depth and the variables that an alias repeats.
        self._anchors: dict[str, tuple[Any, int, int, list[tuple[str, str]]]] = {}

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if (value := self._node(event, 1)) is not None and document is not None:
                    raise _syntax_error(event, "found a second document")
                document = document if value is None else value
        return document

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _syntax_error(event, f"found the undefined alias {event.anchor!r}")
            value, size, height, variables = self._anchors[event.anchor]
            self._count(size, depth + height)
            self._variables += variables
            return value
        if event.tag not in (None, "!") and not event.tag.endswith((":str", ":map", ":seq")):
            raise _syntax_error(event, "tags are not supported")
        if event.anchor is None:
            return self._build(event, depth)
        size, deepest, known = self._size, self._deepest, len(self._variables)
        self._deepest = depth
        value = self._build(event, depth)
        variables = list(dict.fromkeys(self._variables[known:]))
        self._anchors[event.anchor] = value, self._size - size, self._deepest - depth, variables
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        self._count(1, depth)
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._node(item, depth + 1) for item in self._children()]
        section, known = LocatedMapping(), len(self._variables)
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _syntax_error(key, "a key should be plain text")
            name = _text(key)
            self._count(len(name), depth)
            value = self._node(next(self._events), depth + 1)
            if name in section:
                raise _syntax_error(key, f"the key {name!r} is repeated")
            if name != "<<":
                section[name] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise _syntax_error(key, "only mappings can be merged")
                merged = part | merged
        section.update(merged | section)
        section.line, section.variables = event.start_mark.line + 1, self._variables[known:]
        return section

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> Any:
        value: Any = _text(event)
        self._count(len(value), 0)
        quoted = bool(event.style or event.tag)
        if "${" not in value and "{{" not in value:
            return value if quoted else typed(value)
        value = Unexpanded(value)
        value.quoted = quoted
        if self._expand:
            value = self._interpolator.fill(value)
            self._count(len(str(value)), 0)
        return value

    def _count(self, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > self._options.max_config_bytes:
            raise too_large(f"with its aliases expanded, {self._name}", self._options)
        if depth > self._options.max_config_depth:
            raise too_deep(self._name, self._options)

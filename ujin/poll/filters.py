"""The `filters` of a page or a command: steps that rewrite its text in turn before it is compared.

Each step takes and returns a list of *parts*. At first the whole body is one part, and after a
step such as `select` each match is one.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

import regex
from lxml import etree
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from ujin.config import Config, Text, listed
from ujin.config.patterns import Pattern, compiled, limited
from ujin.errors import Broken, PollError
from ujin.extract import jsonpath, text, tree
from ujin.extract.jsonpath import JsonPath
from ujin.extract.profile import Patterns, Selectors
from ujin.utils.values import parse_json

_MAX_CHARS = 64_000_000
_TAG = re.compile(r"<[^<>]*>")
_END_TAG = re.compile(r"</\w+>")
_JSONP = re.compile(r"[\w.$]+\s*\((.*)\);?", re.DOTALL)


class FilterContext(NamedTuple):
    url: str
    #: The format of the body, as `sniff` names it.
    form: str
    regex_timeout: float


class SelectFilter(Config):
    """Keeps the markup of the elements that match."""

    selector: Annotated[Selectors, Field(min_length=1)]
    exclude: Selectors = ()
    skip: NonNegativeInt = 0
    limit: PositiveInt | None = None
    sort: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"selector": given} if isinstance(given, str | list) else given

    def run(self, source: str, context: FilterContext) -> list[str]:
        # XML is often labelled as HTML, and selectors are often written for XML read as HTML.
        is_xml = context.form == "xml"
        found = self._matches(source, xml=is_xml) or self._matches(source, xml=not is_xml)
        found = found[self.skip :][: self.limit]
        return sorted(found) if self.sort else found

    def _matches(self, source: str, *, xml: bool) -> list[str]:
        root = tree.parse_xml(source) if xml else tree.parse_html(source)
        found, cut = (
            [match for selector in selectors for match in tree.select(root, selector, xml=xml)]
            for selectors in (self.selector, self.exclude)
        )
        excluded = {match for match in cut if not isinstance(match, str)}
        kept = [match for match in found if excluded.isdisjoint(_lineage(match))]
        for match in cut:
            tree.remove(match)
        return _bounded(markup_of(match, xml=xml) for match in kept)


class JsonFilter(Config):
    """Keeps the values at a JSONPath, in a JSON reply or in the first script that has any."""

    path: Annotated[tuple[JsonPath, ...], BeforeValidator(listed), Field(max_length=20)] = ("$",)
    #: With 0, each value is on one line, with its keys as they came. Otherwise they are sorted.
    indent: int = Field(4, ge=0, le=16)
    #: Whether a string is written without its quotes.
    raw: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | list) else given

    def run(self, source: str, context: FilterContext) -> list[str]:
        for data in _json_within(source):
            if found := [v for path in self.path for v in jsonpath.find(path, data).values]:
                return _bounded(map(self._written, found))
        return []

    def _written(self, value: Any) -> str:
        if self.raw and isinstance(value, str):
            return value
        indent = self.indent or None
        return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=bool(indent))


class ReplaceFilter(Config):
    """Replaces each match of a regex. `to` may name its groups, as in `\\1`."""

    pattern: Pattern
    to: Annotated[Text, Field(max_length=1000)] = ""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str) else given

    def run(self, source: str, context: FilterContext) -> list[str]:
        return ["".join(_bounded(_pieces(self.pattern, self.to, source, context, between=True)))]


class ExtractFilter(Config):
    """Keeps the matches of some regexes, each on a line: the whole match, or else `to`."""

    pattern: Annotated[Patterns, Field(min_length=1, max_length=100)]
    to: Annotated[Text, Field(max_length=1000)] | None = None
    #: Whether a regex that has groups gives only those, joined.
    groups: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str | list) else given

    def run(self, source: str, context: FilterContext) -> list[str]:
        return _bounded(
            piece
            for pattern in self.pattern
            for piece in _pieces(pattern, self._template(pattern), source, context, between=False)
        )

    def _template(self, pattern: str) -> str | None:
        if self.to is None and self.groups and (count := compiled(pattern).groups):
            return "".join(rf"\g<{number}>" for number in range(1, count + 1))
        return self.to


class TextFilter(Config):
    """One step, which has exactly one of these keys."""

    select: SelectFilter | None = None
    text: bool = False
    links: bool = False
    strip_tags: bool = False
    jsonpath: JsonFilter | None = None
    keep: Patterns = ()
    drop: Patterns = ()
    replace: ReplaceFilter | None = None
    extract: ExtractFilter | None = None
    sort: bool = False
    unique: bool = False

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(bool(value) for _, value in self) != 1:
            raise ValueError("should be one filter, as in `text` or `keep: REGEX`")
        return self

    @property
    def name(self) -> str:
        return next(name for name, value in self if value)

    def run(self, parts: list[str], context: FilterContext) -> list[str]:
        if self.text or self.links:
            return [line for part in parts for line in self._visible_lines(part, context)]
        source = "\n".join(parts)
        if step := self.select or self.jsonpath or self.replace or self.extract:
            return step.run(source, context)
        if self.strip_tags:
            return [line.rstrip() for line in _TAG.sub("", source).splitlines() if line.strip()]
        lines = source.splitlines()
        if self.sort or self.unique:
            return sorted(lines, key=str.casefold) if self.sort else list(dict.fromkeys(lines))
        found = {
            line
            for pattern in self.keep or self.drop
            for line in _matching(pattern, lines, context.regex_timeout)
        }
        return [line for line in lines if (line in found) == bool(self.keep)]

    def _visible_lines(self, part: str, context: FilterContext) -> list[str]:
        if context.form != "html" and not _END_TAG.search(part):
            return part.splitlines()
        if context.form == "xml":
            return text.xml_lines(tree.parse_xml(part))
        root = tree.parse_html(part)
        links_from = text.base_url(root, context.url) if self.links else None
        return text.visible_lines(root, links_from=links_from)


def _filter(given: Any) -> Any:
    given = {given: True} if isinstance(given, str) else given
    return TextFilter.parse(given) if isinstance(given, Mapping) else given


Filters = Annotated[
    tuple[Annotated[TextFilter, BeforeValidator(_filter)], ...],
    BeforeValidator(listed),
    Field(max_length=50),
]


def apply_filters(
    filters: Sequence[TextFilter], parts: list[str], context: FilterContext, *, allow_empty: bool
) -> list[str]:
    """Return the lines that are left. Raise `Broken` at a filter that leaves none."""
    for number, step in enumerate(filters, 1):
        parts = step.run(parts, context)
        if not any(part.strip() for part in parts):
            if allow_empty:
                return []
            raise Broken(
                f"filter {number} ({step.name}) leaves nothing to compare; "
                "mend it, or set allow_empty to wait for a match"
            )
    return text.tidy("\n".join(parts).splitlines())


def markup_of(match: Any, *, xml: bool) -> str:
    """Return the markup of what a selector matched, which may be a text or an attribute."""
    if isinstance(match, str):
        return str(match)
    method: Any = "xml" if xml else "html"
    return etree.tostring(
        match, encoding="unicode", method=method, with_tail=False, pretty_print=True
    ).removesuffix("\n")


def _lineage(match: Any) -> list[tree.Element]:
    element = tree.owner(match)
    return [] if element is None else [element, *element.iterancestors()]


def _json_within(source: str) -> Iterator[Any]:
    """Yield the JSON that a text is, or that a JSONP call or the scripts of a page hold."""
    source = source.strip()
    if source.startswith("<"):
        root = tree.parse_html(source)
        texts = ("".join(element.itertext()).strip() for element in root.iter("script", "pre"))
        for held in [*texts, root.findtext("body", "").strip()]:
            if held.startswith(("{", "[")):
                with suppress(Broken):
                    yield parse_json(held)
    else:
        yield parse_json(call[1] if (call := _JSONP.fullmatch(source)) else source)


def _matching(pattern: str, lines: list[str], seconds: float) -> list[str]:
    """Return the lines in which a regex is found, within one time limit for them all."""
    search, deadline = compiled(pattern).search, time.monotonic() + seconds
    found = []
    with limited(pattern, seconds):
        for line in set(lines):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if search(line, timeout=left):
                found.append(line)
    return found


def _pieces(
    pattern: str, template: str | None, source: str, context: FilterContext, *, between: bool
) -> Iterator[str]:
    """Yield each match as `template` rewrites it, and with `between` the text around them."""
    end, seconds = 0, context.regex_timeout
    with limited(pattern, seconds):
        for match in compiled(pattern).finditer(source, timeout=seconds, concurrent=True):
            if between:
                yield source[end : match.start()]
            yield match[0] if template is None else _expanded(match, template)
            end = match.end()
    if between:
        yield source[end:]


def _expanded(match: regex.Match[str], template: str) -> str:
    if "\\" not in template:
        return template
    if template.count("\\") * max(end - start for start, end in match.regs) > _MAX_CHARS:
        raise _too_long()
    try:
        return match.expand(template)
    except (regex.error, IndexError) as error:
        raise Broken(f"the replacement {template!r} is not valid: {error}") from None


def _bounded(parts: Iterator[str]) -> list[str]:
    kept, size = [], 0
    for part in parts:
        if (size := size + len(part) + 8) > _MAX_CHARS:
            raise _too_long()
        kept.append(part)
    return kept


def _too_long() -> PollError:
    return PollError(f"a filter gives over {_MAX_CHARS} characters")

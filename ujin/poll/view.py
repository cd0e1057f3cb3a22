"""Reduces a page to the part and the form that are compared, as its config keys ask."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import regex
from lxml import etree
from pydantic import model_validator

from ujin.config import Config
from ujin.config.patterns import compiled, limited
from ujin.diff.data import json_fingerprint, pretty_json
from ujin.diff.text import Line
from ujin.errors import Broken
from ujin.extract import noise, text, tree
from ujin.extract.decode import Format, decode, sniff
from ujin.extract.layout import Block, blocks_of
from ujin.extract.pdf import pdf_lines
from ujin.extract.profile import Patterns, Selectors
from ujin.extract.tree import Element
from ujin.poll.filters import FilterContext, Filters, apply_filters, markup_of
from ujin.store.baseline import Page
from ujin.utils.values import fingerprint, parse_json

#: The name of the one region of a target with no selectors.
WHOLE = "body"

_NAMES = {"binary": "binary data", "pdf": "a PDF", "json": "JSON"}


Compare = Literal["auto", "text", "main", "links", "html", "bytes"]


class CompareKeys(Config):
    """The keys that say what is compared. `auto` reads a page as `text` does, and then grades."""

    compare: Compare | None = None
    selectors: Selectors = ()
    exclude: Selectors = ()
    filters: Filters = ()
    ignore: Patterns = ()
    ignore_order: bool = False
    ignore_seen: bool = False
    allow_empty: bool = False
    alert_if: Patterns = ()
    alert_unless: Patterns = ()

    @model_validator(mode="after")
    def _bytes_have_no_parts(self) -> Self:
        if self.compare == "bytes" and (self.selectors or self.exclude or self.ignore):
            raise ValueError("compare: bytes takes no selectors, exclude or ignore; use html")
        if self.compare == "bytes" and self.filters:
            raise ValueError("compare: bytes takes no filters")
        return self


@dataclass(frozen=True)
class View:
    """A page as it is compared: as `lines`, as `data` if it is JSON, or as `size` raw bytes."""

    fingerprint: str
    #: The fingerprint of each region that was found.
    regions: dict[str, str]
    text: str = ""
    lines: list[Line] = field(default_factory=list)
    is_json: bool = False
    data: Any = None
    size: int | None = None
    #: With `compare: main`, the text of each link. A reader sees the text, but not the URL.
    links: list[str] = field(default_factory=list)
    #: Table rows with an empty cell, whose text alone does not show each value's column.
    sparse_rows: list[str] = field(default_factory=list)
    #: The tree of an HTML page without its excluded parts, if the whole page is compared.
    root: Element | None = None
    #: Whether it is of a whole HTML page. One that was rebuilt from its text has no `root`.
    is_page: bool = False
    #: Why a change to this version is minor, if `alert_if` or `alert_unless` makes it so.
    muted: str | None = None

    def blocks(self) -> list[Block]:
        """Return its lines as they are compared, each marked as content or as furniture."""
        compared = {line.shown: line.compared for line in self.lines}
        found = () if self.root is None else blocks_of(self.root)
        blocks = [block for block in found if block.text in compared]
        for block in blocks:
            block.text = compared[block.text]
        return blocks


def view(page: Page, keys: CompareKeys, regex_timeout: float) -> View:
    return _with_muting(_view(page, keys, regex_timeout), keys, regex_timeout)


def _with_muting(result: View, keys: CompareKeys, regex_timeout: float) -> View:
    if not (keys.alert_if or keys.alert_unless):
        return result
    # JSON is searched as it is shown, since a reply may escape any character of its strings.
    shown = pretty_json(result.data) if result.is_json else result.text
    compared = shown if result.is_json else "\n".join(line.compared for line in result.lines)
    if keys.alert_if and not any(_occurs(p, compared, regex_timeout) for p in keys.alert_if):
        return replace(result, muted="the text has nothing that alert_if asks for")
    if any(_occurs(pattern, shown, regex_timeout) for pattern in keys.alert_unless):
        return replace(result, muted="the text has something that alert_unless names")
    return result


def _occurs(pattern: str, within: str, timeout: float) -> bool:
    with limited(pattern, timeout):
        search = compiled(pattern, regex.MULTILINE).search
        return bool(search(within, timeout=timeout, concurrent=True))


def _view(page: Page, keys: CompareKeys, regex_timeout: float) -> View:
    form = sniff(page.body, page.content_type)
    if form in ("binary", "pdf", "json") and keys.selectors:
        hint = "; use the api kind with a json_path" if form == "json" else ""
        raise Broken(f"selectors need HTML or XML, but the body is {_NAMES[form]}{hint}")
    if keys.filters:
        return _of_filtered(page, form, keys, regex_timeout)
    if form == "binary" or keys.compare == "bytes":
        return _of_bytes(page, form)
    if form == "pdf":
        if lines := pdf_lines(page.body):
            return _of_lines({WHOLE: lines}, keys, regex_timeout)
        return _of_bytes(page, form)  # a scanned PDF has no text to compare
    source = decode(page.body, page.content_type)
    if keys.compare != "html" and not keys.selectors and _is_json(source, form):
        data = parse_json(source)
        if keys.ignore:  # a regex needs text to work on
            return _of_lines({WHOLE: pretty_json(data).splitlines()}, keys, regex_timeout)
        digest = json_fingerprint(data)
        return View(digest, {WHOLE: digest}, source, is_json=True, data=data)
    has_parts = keys.selectors or keys.exclude
    if has_parts or (form in ("html", "xml") and keys.compare != "html"):
        return _of_markup(source, page.url, form == "xml", keys, regex_timeout)
    return _of_lines({WHOLE: text.plain_lines(source, page.content_type)}, keys, regex_timeout)


def view_of_text(shown: str) -> View:
    """Build the view of a page whose HTML is unknown from its text."""
    return _of_lines({WHOLE: shown.splitlines()}, CompareKeys(), 0)


def view_of_page_text(shown: str, keys: CompareKeys, regex_timeout: float) -> View:
    """Rebuild the view of a whole HTML page from its `text`, without its rows and links."""
    lines = shown.split("\n") if shown else []
    result = replace(_of_lines({WHOLE: lines}, keys, regex_timeout), is_page=True)
    return _with_muting(result, keys, regex_timeout)


def _is_json(source: str, form: Format) -> bool:
    if form == "json":
        return bool(source.strip())
    if source[:64].lstrip().startswith(("{", "[")):  # many servers label JSON as HTML
        with suppress(Broken):
            parse_json(source)
            return True
    return False


def _of_bytes(page: Page, form: Format) -> View:
    digest = fingerprint(page.body)
    source = "" if form in ("binary", "pdf") else decode(page.body, page.content_type)
    lines = [Line(line, line) for line in source.splitlines()]
    return View(digest, {WHOLE: digest}, source, lines, size=len(page.body))


def _of_filtered(page: Page, form: Format, keys: CompareKeys, regex_timeout: float) -> View:
    """Build the view of what the filters leave of the body, or of its selected markup."""
    if form == "binary":
        raise Broken("filters need text, but the body is binary data")
    parts = pdf_lines(page.body) if form == "pdf" else [decode(page.body, page.content_type)]
    if keys.selectors or (keys.exclude and form in ("html", "xml")):
        xml = form == "xml"
        root = tree.parse_xml(parts[0]) if xml else tree.parse_html(parts[0])
        regions = _select_regions(root, keys, xml=xml)
        parts = [markup_of(match, xml=xml) for found in regions.values() for match in found]
    context = FilterContext(page.url, form, regex_timeout)
    lines = apply_filters(keys.filters, parts, context, allow_empty=keys.allow_empty)
    return _of_lines({WHOLE: lines}, keys.model_copy(update={"selectors": ()}), regex_timeout)


def _of_lines(regions: dict[str, list[str]], keys: CompareKeys, regex_timeout: float) -> View:
    lines: list[Line] = []
    fingerprints = {}
    for name, shown in regions.items():
        kept = _without_ignored(shown, keys.ignore, regex_timeout)
        compared = [line.compared for line in kept]
        fingerprints[name] = fingerprint(
            "\n".join(sorted(compared) if keys.ignore_order else compared)
        )
        lines += kept
    whole = next(iter(fingerprints.values())) if len(keys.selectors) < 2 and regions else None
    shown_text = "\n".join(line for shown in regions.values() for line in shown)
    # Regions are hashed by position, not by name, so that rewriting a selector is no change.
    in_order = [fingerprints.get(selector) for selector in keys.selectors]
    return View(whole or fingerprint(in_order), fingerprints, shown_text, lines)


def _without_ignored(shown: list[str], patterns: Iterable[str], timeout: float) -> list[Line]:
    if not patterns:
        return [Line(line, line) for line in shown]
    joined = "\n".join(shown)
    for pattern in patterns:
        with limited(pattern, timeout):
            # The line breaks of a match stay, so that each line still pairs with its original.
            joined = compiled(pattern, regex.MULTILINE).sub(
                lambda match: "\n" * match[0].count("\n"),
                joined,
                timeout=timeout,
                concurrent=True,
            )
    pairs = zip(map(text.tidy_cells, joined.split("\n")), shown, strict=False)
    return [Line(*pair) for pair in pairs if pair[0]]


def _of_markup(source: str, url: str, xml: bool, keys: CompareKeys, regex_timeout: float) -> View:
    root = tree.parse_xml(source) if xml else tree.parse_html(source)
    links_from = text.base_url(root, url) if keys.compare == "links" else None
    if keys.compare == "main" and not keys.selectors:
        leads_to = text.absolute(noise.forwarding_address(root) or url, url)
        if leads_to.partition("?")[0] != url.partition("?")[0]:  # a self-reload is fine
            raise Broken(f"the page only leads on to {leads_to}; watch that instead")
    regions = _select_regions(root, keys, xml=xml)
    lines = {
        name: [line for match in matches for line in _lines(match, keys, xml, links_from)]
        for name, matches in regions.items()
    }
    result = _of_lines(lines, keys, regex_timeout)
    if not (xml or keys.selectors):
        result = replace(result, root=root, is_page=True)
    if keys.ignore:  # skip rows and links, which may hold the ignored text
        return result
    if rows := sorted(row for region in _elements(regions) for row in text.sparse_rows(region)):
        result = replace(
            result, fingerprint=fingerprint([result.fingerprint, rows]), sparse_rows=rows
        )
    if keys.compare != "main":
        return result
    links = [words for region in _elements(regions) for words in text.link_texts(region)]
    return replace(
        result, fingerprint=fingerprint([result.fingerprint, sorted(links)]), links=links
    )


def _select_regions(root: Element, keys: CompareKeys, *, xml: bool = False) -> dict[str, list[Any]]:
    """Return the matches of each region, and remove excluded parts and noise from the tree."""
    # Select everything before removing anything, so that `:nth-child` refers to the original page.
    whole = noise.content_of(root) if keys.compare == "main" else root
    selected = {s: tree.select(root, s, xml=xml) for s in keys.selectors} or {WHOLE: [whole]}
    cut = [match for selector in keys.exclude for match in tree.select(root, selector, xml=xml)]
    excluded = {match for match in cut if not isinstance(match, str)}
    regions = {}
    for name, matches in selected.items():
        if wanted := _outermost(matches, excluded, visible=keys.compare != "html" and not xml):
            regions[name] = wanted
        elif not keys.allow_empty:
            raise Broken(f"the selector {name!r} matches nothing{' visible' if matches else ''}")
    for region in _elements(regions) if keys.compare == "main" else ():
        cut += noise.noise(region)
        noise.stop_clocks(region)
    for match in cut:
        tree.remove(match)
    return regions


def _elements(regions: dict[str, list[Any]]) -> list[Element]:
    return [
        match for selected in regions.values() for match in selected if not isinstance(match, str)
    ]


def _outermost(matches: list[Any], excluded: set[Element], *, visible: bool) -> list[Any]:
    """Return the matches that are not excluded, hidden or inside another match."""
    elements = {match for match in matches if not isinstance(match, str)}
    wanted = []
    for match in matches:
        if (element := tree.owner(match)) is not None:
            ancestors = list(element.iterancestors())
            if not excluded.isdisjoint([element, *ancestors]) or not elements.isdisjoint(ancestors):
                continue
            if visible and text.is_hidden(element):
                continue
        wanted.append(match)
    return wanted


def _lines(match: Any, keys: CompareKeys, xml: bool, links_from: str | None) -> list[str]:
    if isinstance(match, str):
        return text.tidy([match])
    if keys.compare == "html":
        method: Literal["xml", "html"] = "xml" if xml else "html"
        markup = etree.tostring(match, encoding="unicode", method=method, with_tail=False)
        return text.tidy(markup.splitlines())
    if xml:
        return text.xml_lines(match)
    return text.visible_lines(match, links_from=links_from)

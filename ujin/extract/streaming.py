"""Puts the late parts of a streamed page where its scripts would put them.

A server that streams sends a placeholder, such as "Loading…", for each slow part of a page. The
part itself follows at the end, hidden, with a script that swaps the two.

| framework      | placeholder                               | part                     | call |
| React, Next.js | `<template id="B:0">`, up to `<!--/$-->`  | `<div hidden id="S:0">`  | $RC  |
|                | `<template id="P:1">`                     | `<div hidden id="S:1">`  | $RS  |
| Solid          | `<template id="pl-0">`, to `<!--pl-0-->`  | `<template id="0">`      | $df  |
| Marko 4 and 5  | `<span id="afph0">`                       | `<div id="af0">`, hidden | $af  |
"""

import re
from collections.abc import Iterator
from itertools import islice

from lxml import etree

from ujin.extract.nodes import Element, detach, is_within, replace_with_content

MARKO_SCRIPT = b"function $af("

#: The most placeholders that are filled, and the most siblings that one fallback may have.
_MAX_NODES = 2000
_REACT_ID = re.compile(r"(.{0,100})[BP]:([0-9a-f]+)")
# $RR is $RC for a part that has style sheets. $RX gives a part up, for the browser to render.
_REACT_CALL = re.compile(r"""\$R([CRSX])\(["']([^"']{1,120})["'](?:, ?["']([^"']{0,120})["'])?""")
_OPENS, _CLOSES = ("$", "$?", "$~", "$!", "&"), ("/$", "/&")
_WITH_ID = etree.XPath("//*[@id]")


def may_be_streamed(templates: list[Element], markup: bytes) -> bool:
    """Return whether a page has a placeholder. This is quick, since it runs for every page."""
    return any(map(_is_placeholder, templates)) or MARKO_SCRIPT in markup


def place_late_parts(root: Element) -> None:
    """Swap each placeholder for its part, if that has come."""
    elements = {element.get("id"): element for element in reversed(_WITH_ID(root))}
    calls = _react_calls(root)
    parts = {}
    for name, placeholder in _placeholders(root):
        part_name = _part_name(name, calls)
        if part_name in elements and _is_hidden_part(part := elements.pop(part_name)):
            parts[placeholder] = part
        elif calls.get(name) == "":
            del placeholder.attrib["id"]  # nothing is awaited here any more
    for part in parts.values():
        _take_out(part)
    # Work from the outside in, so that each part is moved only once.
    waiting = [placeholder for _, placeholder in _placeholders(root)]
    while waiting:
        placeholder = waiting.pop()
        if placeholder in parts and is_within(placeholder, root):
            part = parts[placeholder]
            waiting += (inner for _, inner in _placeholders(part))
            _remove_fallback(placeholder)
            replace_with_content(placeholder, part)


def has_placeholder(root: Element) -> bool:
    """Return whether a page still awaits a part, after those that came have been placed."""
    return any(
        _REACT_ID.fullmatch(name) or name.startswith("afph") or _fallback(placeholder)
        for name, placeholder in _placeholders(root)
    )


def _placeholders(region: Element) -> Iterator[tuple[str, Element]]:
    elements = region.iterdescendants("template", "span", "noscript")
    return ((e.get("id", ""), e) for e in islice(filter(_is_placeholder, elements), _MAX_NODES))


def _is_placeholder(element: Element) -> bool:
    name = element.get("id", "")
    if element.tag != "template":
        return name.startswith("afph")
    return name.startswith("pl-") or _REACT_ID.fullmatch(name) is not None


def _react_calls(root: Element) -> dict[str, str]:
    """Return the id of each placeholder's part, or "" for a part that the server gave up."""
    calls = {}
    for element in root.iter("script", "template"):
        if placeholder := element.get("data-bid") or element.get("data-pid"):
            # Where inline scripts are forbidden, each call is written as attributes.
            calls[placeholder] = element.get("data-sid", "")
        elif element.tag == "script" and "$R" in (script := element.text or ""):
            for kind, first, second in _REACT_CALL.findall(script):
                placeholder, part = (second, first) if kind == "S" else (first, second)
                calls[placeholder] = "" if kind == "X" else part
    return calls


def _part_name(placeholder: str, calls: dict[str, str]) -> str:
    if not (match := _REACT_ID.fullmatch(placeholder)):
        is_solid = placeholder.startswith("pl-")
        return placeholder[3:] if is_solid else f"af{placeholder[4:]}"
    # React 18 numbers the two apart, so equal numbers count only in a copy without its scripts.
    return calls.get(placeholder, "") if calls else f"{match[1]}S:{match[2]}"


def _is_hidden_part(element: Element) -> bool:
    if element.tag in ("tbody", "tr", "colgroup"):  # these come in a hidden table of their own
        return any("hidden" in table.attrib for table in element.iterancestors("table"))
    is_hidden = "hidden" in element.attrib or "none" in element.get("style", "")
    return element.tag in ("template", "noscript") or (is_hidden and element.tag != "body")


def _take_out(part: Element) -> None:
    is_wrapped = part.tag in ("tbody", "tr", "colgroup")
    table = next(part.iterancestors("table"), None) if is_wrapped else None
    detach(part)
    if table is not None and table.find(".//td") is None:
        detach(table)


def _fallback(placeholder: Element) -> list[Element]:
    """Return the nodes after a placeholder that stand in for its part, and last their end mark."""
    name, nodes, depth = placeholder.get("id", ""), [], 0
    if not (name.startswith("pl-") or "B:" in name):
        return []
    for node in islice(placeholder.itersiblings(), _MAX_NODES):
        nodes.append(node)
        mark = node.text if isinstance(node, etree._Comment) else None
        depth += (mark in _OPENS) - (mark in _CLOSES)
        if mark == name or (depth < 0 and not name.startswith("pl-")):
            return nodes
    return []


def _remove_fallback(placeholder: Element) -> None:
    if nodes := _fallback(placeholder):
        for node in (placeholder, *nodes[:-1]):
            node.tail = None
        for node in nodes[:-1]:
            detach(node)

"""Brings what a page shows in its shadow roots and frames into its tree.

A shadow root is written as the standard `<template shadowrootmode>`, by a server or by ujin's
browser. The browser also writes each frame's document into an attribute of the frame. The page's
own elements keep their parents and their order, so that a selector which was copied from a
browser still finds them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urljoin

from ujin.extract.nodes import Element, detach, is_within, printable, replace_with_content

#: The tag of the element that holds embedded content. It is inline, like any unknown tag.
WRAPPER = "ujin-embedded"
#: The attributes in which a rendered frame has its document, and that document's base URL.
FRAME_DOCUMENT, FRAME_BASE = "data-ujin-document", "data-ujin-base"
#: This attribute marks a rendered list whose rows were collected while it was scrolled.
COLLECTED_ROWS = "data-ujin-rows"

_MAX_SLOTS = 50
_MARKUP = re.compile(
    rf' (?:{FRAME_DOCUMENT}|{FRAME_BASE})="[^"]*"|<(script|style)\b.*?(?:</\1>|\Z)'
    r"|(?P<start><template\b[^<>]*>)|(?P<end></template>)".encode(),
    re.DOTALL,
)


def inline_shadow_roots(root: Element) -> None:
    """Put the content of each shadow root into its host."""
    templates = [t for t in root.iter("template") if t.get("shadowrootmode") or t.get("shadowroot")]
    # An inner root comes first, so that the slots which are left in an outer one are its own.
    for template in sorted(templates, key=lambda t: -sum(1 for _ in t.iterancestors("template"))):
        if (host := template.getparent()) is not None:
            detach(template)
            _inline(template, host)


def _inline(shadow: Element, host: Element) -> None:
    light_text = "".join(filter(None, (host.text, *(child.tail for child in host)))).strip()
    if light_text and "datetime" in host.attrib:
        return  # the shadow root would show this date as "3 hours ago"
    # The first of the host's children that each slot shows, by the slot's name.
    shown = {child.get("slot", ""): child for child in host.iterchildren("*", reversed=True)}
    if not shown:
        del host[:]
        host.text = None
    cuts = 0
    for slot in list(shadow.iter("slot")):
        name = slot.get("name", "")
        is_for_text = bool(light_text) and not name
        if is_for_text and not shown:
            del slot[:]
            slot.text = printable(light_text)
        if not shown or not (is_for_text or name in shown):
            replace_with_content(slot, slot)
        elif (cuts := cuts + 1) > _MAX_SLOTS or not is_within(slot, shadow):
            detach(slot)
        elif name in shown and not (is_for_text and (host.text or "").strip()):
            shown[name].addprevious(_cut_before(slot, shadow))
        else:
            before = _cut_before(slot, shadow)
            before.tail, host.text = printable(host.text or ""), None
            host.insert(0, before)
    shadow.tag = WRAPPER
    shadow.attrib.clear()
    host.append(shadow)


def _cut_before(slot: Element, shadow: Element) -> Element:
    """Remove a slot and all that precedes it, and return that within copies of its ancestors."""
    node, inner = slot, None
    for parent in slot.iterancestors():
        copy = shadow.makeelement(WRAPPER)
        if parent is not shadow:
            with suppress(ValueError):  # lxml parses names that it refuses to make
                copy = shadow.makeelement(str(parent.tag), dict(parent.items()))
        copy.text, parent.text = printable(parent.text or ""), None
        copy.extend(reversed(list(node.itersiblings(preceding=True))))
        if inner is not None:
            copy.append(inner)
        node, inner = parent, copy
    detach(slot)
    return shadow.makeelement(WRAPPER) if inner is None else inner


def inline_frames(root: Element, parse: Callable[[str], Element]) -> None:
    """Put the body of each rendered frame after that frame, with its URLs made absolute."""
    for frame in [f for f in root.iter("iframe", "frame") if FRAME_DOCUMENT in f.attrib]:
        document = parse(frame.attrib.pop(FRAME_DOCUMENT))
        base, body = frame.attrib.pop(FRAME_BASE, ""), next(document.iter("body", "frameset"), None)
        if body is None:
            continue
        for element in body.xpath(".//*[@href or @src]"):
            for name in {"href", "src"}.intersection(element.keys()):
                with suppress(ValueError):
                    element.set(name, printable(urljoin(base, element.get(name).strip())))
        detach(body)
        body.tag = "div"
        body.attrib.clear()
        wrapper = root.makeelement(WRAPPER, {"data-frame": ""})
        wrapper.append(body)
        wrapper.tail, frame.tail = printable(frame.tail or ""), None
        frame.addnext(wrapper)


def without_embedded(markup: bytes) -> bytes:
    """Return a rendered page as its `outerHTML` is, which has no shadow roots or frames in it."""
    kept, start, depth = [], 0, 0
    for match in _MARKUP.finditer(markup):
        is_attribute = match[0].startswith(b" ")
        if depth:
            depth += bool(match["start"]) - bool(match["end"])
            start = match.end()
        elif is_attribute or (match["start"] and b"shadowrootmode" in match[0]):
            kept.append(markup[start : match.start()])
            start, depth = match.end(), int(not is_attribute)
    return b"".join([*kept, markup[start:]])

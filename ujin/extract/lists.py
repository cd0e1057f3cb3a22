"""Rewrites nested lists, as editors write them, so that each is inside its own item."""

import re

from ujin.extract.nodes import Element, detach, replace_with_content
from ujin.extract.text import text_of

_LISTS = ("ul", "ol")
_MAX_LEVEL = 9
# Quill gives an item's level in its class, and Google Docs that of a list. Both count from 0.
_LEVEL_CLASS = re.compile(r"(?:ql-indent|lst-kix_\w+)-(\d)\b")
_WORD_LEVEL = re.compile(r"mso-list:\s*l\d+ level([1-9])")
_WORD_NUMBER = re.compile(r"\(?\w+(?:\.\w+)*[.)]|\d+(?:\.\d+)+")


def nest_lists(container: Element) -> None:
    for paragraph in container.xpath(".//p[contains(@style, 'mso-list')]"):
        _make_item(paragraph)
    done: set[Element] = set()
    for first in list(container.iterdescendants(*_LISTS)):
        if first not in done:
            done.update(run := _adjacent_lists(first))
            _nest_by_level(run)
    for inner in list(container.iterdescendants(*_LISTS)):
        _move_into_item(inner)


def _make_item(paragraph: Element) -> None:
    """Turn an item as Word writes it, a paragraph with its own bullet, into a list of one item."""
    if not (match := _WORD_LEVEL.search(paragraph.get("style", ""))):
        return
    markers = paragraph.xpath(".//span[contains(translate(@style, 'I ', 'i'), 'mso-list:ignore')]")
    is_numbered = bool(markers and _WORD_NUMBER.fullmatch(text_of(markers[0])))
    for marker in markers:
        detach(marker)
    holder = paragraph.makeelement("ol" if is_numbered else "ul", {"data-joins": ""})
    paragraph.addprevious(holder)
    detach(paragraph)
    paragraph.tag = "li"
    paragraph.set("aria-level", match[1])
    holder.append(paragraph)


def _adjacent_lists(first: Element) -> list[Element]:
    run = [first]
    for sibling in first.itersiblings():
        if sibling.tag not in _LISTS or (run[-1].tail or "").strip():
            break
        run.append(sibling)
    return run


def _level(item: Element, holder: Element) -> int:
    """Return how deep an editor says that an item is, counting from 0."""
    if match := _LEVEL_CLASS.search(f"{item.get('class', '')} {holder.get('class', '')}"):
        return int(match[1])
    for value, first in ((item.get("aria-level"), 1), (holder.get("data-indent"), 0)):
        if value and value.isdecimal():
            return min(int(value[:2]) - first, _MAX_LEVEL)
    return 0


def _nest_by_level(run: list[Element]) -> None:
    """Rebuild lists that are written flat, with each item's level in an attribute."""
    items = [(item, holder, _level(item, holder)) for holder in run for item in holder]
    is_flat = len({level for _, _, level in items}) > 1 or "data-joins" in run[0].attrib
    is_flat |= any(item.get("data-list") == "bullet" for item, _, _ in items)
    if not is_flat or any(item.tag != "li" for item, _, _ in items):
        return
    open_lists: list[tuple[int, Element]] = []
    for item, holder, level in items:
        tag = "ul" if item.get("data-list", "ordered") != "ordered" else str(holder.tag)
        while open_lists and open_lists[-1][0] > level:
            open_lists.pop()
        if open_lists and open_lists[-1][0] == level and open_lists[-1][1].tag != tag:
            open_lists.pop()
        if not open_lists or open_lists[-1][0] < level:
            start = holder.get("start", "")
            made = item.makeelement(tag, {"start": start} if start.isdecimal() else {})
            if open_lists:
                open_lists[-1][1][-1].append(made)
            else:
                run[0].addprevious(made)
            open_lists.append((level, made))
        open_lists[-1][1].append(item)
    for holder in run:
        replace_with_content(holder, holder)


def _move_into_item(inner: Element) -> None:
    """Move a list that follows its item, bare or in an empty item of its own, into that item."""
    if (parent := inner.getparent()) is None:
        return
    is_alone = len(parent) == 1 and not f"{parent.text or ''}{inner.tail or ''}".strip()
    entry = parent if parent.tag == "li" and is_alone else inner
    if (outer := entry.getparent()) is None or outer.tag not in _LISTS:
        return
    if (item := next(entry.itersiblings("li", preceding=True), None)) is not None:
        detach(entry)
        item.append(inner)
    elif entry is inner:
        inner.addprevious(holder := inner.makeelement("li"))
        holder.append(inner)

"""Chooses the lines of a page's main text, from those that `compare: auto` takes for its core.

A watch must hide no edit, so that core still has comments, filters, buttons and the like.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ujin.extract.content.page_type import PageType
from ujin.extract.content.parts import (
    is_heading,
    lies_in,
    lineage,
    parts_of,
    prose,
    size,
    unlinked,
    without,
)
from ujin.extract.content.roles import names_of, roles_of
from ujin.extract.layout import ADVERT, COOKIES, FOOTER, PRICE, PROMOTION, Block, named_part
from ujin.extract.tree import Element

#: A label or a button has fewer bytes than this, and a card's title at least `_TITLE`.
_LABEL, _TITLE = 60, 15
_RUNNING_TEXT = frozenset(["p", "pre", "h2", "h3", "table", "dt"])


def main_blocks(blocks: list[Block], kind: PageType) -> list[Block]:
    """Return the lines of the main text. There are some, unless the page has no lines at all."""
    kept = _core(blocks)
    kept = without(kept, _accessories(kept)) or kept
    kept = without(kept, _opinions(kept, kind))
    if kind == "product":
        kept = without(kept, _other_products(kept))
    kept = without(kept, _repeats(kept)) or kept
    return _narrowed(_from_title(kept))


def _core(blocks: list[Block]) -> list[Block]:
    core = [block for block in blocks if block.is_core]
    # A page that sells a service may consist of promotions.
    wider = [block for block in blocks if block.is_core or block.furniture in (PROMOTION, ADVERT)]
    if prose(wider) > 2 * prose(core) + 500:
        return wider
    return core or [block for block in blocks if not block.furniture] or blocks


def _lesser_parts(blocks: list[Block]) -> Iterator[tuple[Element, list[Block]]]:
    """Yield each element with its lines, unless it has the title or all of the text."""
    parts = parts_of(blocks)
    title = next((element for element in parts if element.tag == "h1"), None)
    around_title = () if title is None else lineage(title)
    for element, lines in parts.items():
        if element not in around_title and element.tag != "main" and len(lines) < len(blocks):
            yield element, lines


def _opinions(blocks: list[Block], kind: PageType) -> list[Block]:
    """Return the readers' comments and reviews, unless the page has next to nothing else."""
    roles = {"comments", "reviews"} if kind == "product" else {"comments"}
    parts = (lines for e, lines in _lesser_parts(blocks) if len(lines) > 1 and roles & roles_of(e))
    opinions = [line for lines in parts for line in lines]
    subject = prose(without(blocks, opinions))
    least = {"story": 300, "product": 100}.get(kind, prose(blocks) / 4)
    return opinions if kind != "thread" and subject > least else []


def _accessories(blocks: list[Block]) -> Iterator[Block]:
    half = size(blocks) / 2
    for element, lines in _lesser_parts(blocks):
        is_cookies = named_part(names_of(element)) == COOKIES
        if is_cookies or (size(lines) < half and _is_accessory(element, lines)):
            yield from lines


def _is_accessory(element: Element, lines: list[Block]) -> bool:
    """Return whether a part is a caption, small print, or a control such as a shop's filters."""
    roles, bytes_ = roles_of(element), size(lines)
    if element.tag == "label" or "button" in roles:
        return bytes_ < _LABEL and all(line.is_link and not _is_offer(line) for line in lines)
    if element.tag == "figcaption" or "caption" in roles:
        return not any(line.is_link or _is_offer(line) for line in lines)
    if "filters" in roles:
        return unlinked(lines) < bytes_ / 2 and element.find(".//img") is None and len(lines) > 1
    return "disclaimer" in roles or (named_part(names_of(element)) == FOOTER and bytes_ > 200)


def _is_offer(block: Block) -> bool:
    return is_heading(block) or PRICE.search(block.text) is not None


def _other_products(blocks: list[Block]) -> list[Block]:
    """Return the rows of cards, each with a picture, a link and a price, beside one product."""
    rows = defaultdict(list)
    for element, lines in _lesser_parts(blocks):
        is_brief = len(lines) < 15 and element.find(".//img") is not None
        is_linked = is_brief and any(line.is_link and line.size >= _TITLE for line in lines)
        if is_linked and any(PRICE.search(line.text) for line in lines):
            rows[element.getparent()].append(lines)
    cards = [line for row in rows.values() if len(row) > 2 for lines in row for line in lines]
    # Some shops declare each listing to be a product.
    return cards if size(without(blocks, cards)) > size(blocks) / 3 else []


def _repeats(blocks: list[Block]) -> Iterator[Block]:
    """Yield the link that is on every card, and the copies made for a carousel or a small screen.

    A copy starts with a paragraph or a title that was read before, and lasts while the same lines
    follow. So a price or a "Sold out" that two cards share is kept for both.
    """
    texts, first_at = [block.text for block in blocks], dict[str, int]()
    counts, next_in_copy = Counter(texts), None
    for position, block in enumerate(blocks):
        first = first_at.setdefault(block.text, position)
        expected, next_in_copy = next_in_copy, None
        if counts[block.text] == 1 or lies_in(block, "pre", "tr", "dd"):
            continue
        # Two models of one product may have the same title, but then their cards differ.
        goes_on_alike = texts[first : first + 2] == texts[position : position + 2]
        is_same_card = goes_on_alike and _is_card_title(block)
        if expected is not None and texts[expected] == block.text:
            next_in_copy = expected + 1
            yield block
        elif first < position and (block.unlinked >= _LABEL or is_same_card):
            next_in_copy = first + 1
            yield block
        elif block.is_link and counts[block.text] > 3 and not _is_offer(block):
            yield block


def _is_card_title(block: Block) -> bool:
    return block.size >= _TITLE and block.is_link and not PRICE.search(block.text)


def _from_title(blocks: list[Block]) -> list[Block]:
    start = next((n for n, block in enumerate(blocks) if lies_in(block, "h1")), 0)
    return blocks[start:] if size(blocks[:start]) < size(blocks) / 4 else blocks


def _narrowed(blocks: list[Block]) -> list[Block]:
    """Return the lines of the smallest element that has nearly all the text, and stands alone."""
    parts, least, least_unlinked = parts_of(blocks), size(blocks) * 0.8, unlinked(blocks) * 0.9
    large = [e for e, lines in parts.items() if len(lines) < len(blocks) and size(lines) >= least]
    for element in sorted(large, key=lambda element: len(lineage(element))):
        siblings = (*element.itersiblings(), *element.itersiblings(preceding=True))
        is_one_of_several = any(_continues(e, element) for e in siblings if e in parts)
        if is_one_of_several or unlinked(parts[element]) < least_unlinked:
            break
        blocks = parts[element]
    return blocks


def _continues(sibling: Element, element: Element) -> bool:
    is_alike = (sibling.tag, sibling.get("class")) == (element.tag, element.get("class"))
    return is_alike or sibling.tag in _RUNNING_TEXT

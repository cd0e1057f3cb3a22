"""Groups a page's lines by the elements that they lie in."""

from collections import defaultdict
from collections.abc import Iterable

from ujin.extract.layout import HEADINGS, Block
from ujin.extract.tree import Element


def parts_of(blocks: Iterable[Block]) -> dict[Element, list[Block]]:
    """Return the lines within each element that has any."""
    parts = defaultdict(list)
    for block in blocks:
        for element in lineage(block.element):
            parts[element].append(block)
    return dict(parts)


def lineage(element: Element) -> tuple[Element, ...]:
    return element, *element.iterancestors()


def lies_in(block: Block, *tags: str) -> bool:
    return block.element.tag in tags or next(block.element.iterancestors(*tags), None) is not None


def is_heading(block: Block) -> bool:
    return lies_in(block, *HEADINGS)


def size(blocks: Iterable[Block]) -> int:
    return sum(block.size for block in blocks)


def unlinked(blocks: Iterable[Block]) -> int:
    return sum(block.unlinked for block in blocks)


def prose(blocks: Iterable[Block]) -> int:
    return sum(block.prose for block in blocks)


def without(blocks: Iterable[Block], left_out: Iterable[Block]) -> list[Block]:
    """Return the lines that are not left out. Two lines with the same text are not the same."""
    ids = set(map(id, left_out))
    return [block for block in blocks if id(block) not in ids]

"""Tells a mere reordering of a page's blocks from a move that changes their meaning.

Shuffled product cards are a reordering. Two prices that change places are not, and neither is a
paragraph that moves under another heading, though the page has the same lines as before.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ujin.extract.layout import HEADINGS, Block, vocabulary
from ujin.extract.tree import Element

_WORD = re.compile(r"[^\W\d]{4}")


def is_mere_reordering(old: Sequence[Block], new: Sequence[Block]) -> bool:
    """Return whether two arrangements of the same lines keep each line with what it belongs to."""
    return set(_ties(old)) == set(_ties(new))


def _ties(blocks: Sequence[Block]) -> Iterator[object]:
    """Yield each fact of an arrangement that a mere reordering leaves true."""
    chains = [(block.element, *block.element.iterancestors()) for block in blocks]
    counts, sums = Counter[Element](), Counter[Element]()
    for block, chain in zip(blocks, chains, strict=True):
        counts.update(chain)
        sums.update(dict.fromkeys(chain, hash(block.text)))
    # The lines that an element holds, in any order.
    yield from (sums[element] for element, count in counts.items() if count > 1)
    headings: list[tuple[Element | None, str]] = []
    previous: tuple[Element | None, str] = None, ""
    for block, chain in zip(blocks, chains, strict=True):
        group = next((element for element in chain if counts[element] > 1), None)
        tags = {element.tag for element in chain}
        headings = [heading for heading in headings if heading[0] in chain]
        if tags & {*HEADINGS, "dt"}:
            headings = [*(one for one in headings if one[0] is not group), (group, block.text)]
        elif headings:
            yield "under", headings[-1][1], block.text
        # The steps of a numbered list, lines of code and bare values mean what their order says.
        if (previous[0] is group and _is_bare_value(block.text)) or tags & {"ol", "pre"}:
            yield "after", previous[1], block.text
        previous = group, block.text


def _is_bare_value(text: str) -> bool:
    wordless = vocabulary("disruption").sub("", vocabulary("state").sub("", text))
    return _WORD.search(wordless) is None

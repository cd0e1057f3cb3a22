"""The `cluster` strategy, for a page whose content is one repeated block, such as a card."""

from collections import defaultdict

from ujin.extract.text import UNSEEN, furniture, hides, is_shown, main_content, text_of
from ujin.extract.tree import Element


def repeated_blocks(root: Element, min_blocks: int, min_chars: int) -> list[str]:
    """Return the texts of the run of similar siblings that has the most text outside links."""
    region = main_content(root)
    left_out = {element for part in furniture(region) for element in part.iter()}
    weights = _weights(region, left_out)
    best: list[Element] = []
    best_weight = 0
    for parent in weights:
        alike = defaultdict(list)
        for child in parent.iterchildren("*"):
            if child in weights:
                # Only the first class counts: later ones vary, as in `post odd post-17`.
                alike[child.tag, *child.get("class", "").split()[:1]].append(child)
        for blocks in alike.values():
            # Short blocks belong to a run, but do not count towards its size.
            sizes = [weights[block] for block in blocks if weights[block] >= min_chars]
            # The heaviest block is left out, so that a layout's columns lose to the cards in one.
            if len(sizes) >= min_blocks and (weight := sum(sizes) - max(sizes)) > best_weight:
                best, best_weight = blocks, weight
    return [text for block in best if is_shown(block) and (text := text_of(block, left_out))]


def _weights(region: Element, left_out: set[Element]) -> dict[Element, int]:
    """Return the length of each element's text. Links count for a third, as menus are links."""
    weights: dict[Element, int] = {}
    for element in reversed(list(region.iter("*"))):
        if element not in left_out and not (element.tag in UNSEEN or hides(element)):
            texts = element.text, *(child.tail for child in element)
            size = sum(len(text.strip()) for text in texts if text)
            size += sum(weights.get(child, 0) for child in element)
            weights[element] = size // 3 if element.tag == "a" else size
    return weights

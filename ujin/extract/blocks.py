"""The `cluster` strategy: a page whose content is one block repeated, as cards or posts are."""

from collections import defaultdict

from ujin.extract.text import UNSEEN, furniture, hides, is_shown, main_content, text_of
from ujin.extract.tree import Element


def repeated_blocks(root: Element, least_blocks: int, least_chars: int) -> list[str]:
    """The texts of the run of like siblings that has the most words outside links."""
    region = main_content(root)
    left_out = {element for part in furniture(region) for element in part.iter()}
    weights = _weights(region, left_out)
    best: list[Element] = []
    most = 0
    for parent in weights:
        alike = defaultdict(list)
        for child in parent.iterchildren("*"):
            if child in weights:
                # The later classes tell one of a kind from the next, as in `post odd post-17`.
                alike[child.tag, *child.get("class", "").split()[:1]].append(child)
        for blocks in alike.values():
            # The short ones do not count towards a run, but they belong to it.
            sizes = [weights[block] for block in blocks if weights[block] >= least_chars]
            # Without its heaviest, so that the columns of a layout lose to the cards within one.
            if len(sizes) >= least_blocks and (weight := sum(sizes) - max(sizes)) > most:
                best, most = blocks, weight
    return [text for block in best if is_shown(block) and (text := text_of(block, left_out))]


def _weights(region: Element, left_out: set[Element]) -> dict[Element, int]:
    """The length of each element's text. That of a link counts for little, as menus are links."""
    weights: dict[Element, int] = {}
    for element in reversed(list(region.iter("*"))):
        if element not in left_out and not (element.tag in UNSEEN or hides(element)):
            texts = element.text, *(child.tail for child in element)
            size = sum(len(text.strip()) for text in texts if text)
            size += sum(weights.get(child, 0) for child in element)
            weights[element] = size // 3 if element.tag == "a" else size
    return weights

"""Finds the main text of a page, by a method that suits the type of the page."""

import re
from collections import Counter
from typing import Any

from ujin.extract.content.cleaning import INDENT, readable_copy
from ujin.extract.content.page_type import page_type
from ujin.extract.content.parts import size
from ujin.extract.content.selection import main_blocks
from ujin.extract.content.threads import thread_blocks
from ujin.extract.document import Document
from ujin.extract.layout import Block, blocks_of
from ujin.extract.text import text_of

#: A longer text is a manual or an index, on which trafilatura would take many seconds.
_MOST_STORY_LINES = 1000


def main_text(page: Document) -> str:
    """Return a page's main text, with a line for each block. Only a blank page has none."""
    kind, blocks = page_type(page), blocks_of(readable_copy(page.root))
    chosen = (thread_blocks(blocks) if kind == "thread" else []) or main_blocks(blocks, kind)
    if kind == "story" and len(chosen) <= _MOST_STORY_LINES:
        story = _story(page)
        if _is_whole(story, chosen):
            return story
    return "\n".join(block.text for block in chosen).replace(INDENT, " ") or text_of(page.root)


def _story(page: Document) -> str:
    """Return the text by trafilatura, which is best at finding where a story begins and ends."""
    from trafilatura import bare_extraction

    # `fast` skips its fallbacks, since the lines chosen from the layout are a better one.
    result: Any = bare_extraction(page.root, include_comments=False, fast=True)  # type: ignore[arg-type]
    return str(result.text).strip() if result and result.text else ""


def _is_whole(story: str, chosen: list[Block]) -> bool:
    """Return whether a story is neither a scrap of the page's prose, nor full of gaps."""
    prose = _words(" ".join(block.text for block in chosen if block.prose))
    if not story or (prose & _words(story)).total() < prose.total() / 5:
        return False
    folded = " ".join(story.split())
    found = [n for n, block in enumerate(chosen) if block.size > 30 and block.text[:60] in folded]
    span = chosen[found[0] : found[-1] + 1] if found else []
    return size(span) <= 1.3 * len(story.encode(errors="replace"))


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text))

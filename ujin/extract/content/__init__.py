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

#: A text with more lines than this is a manual or an index, on which trafilatura takes many seconds.
_LONGEST_STORY = 1000

INFO={}
def main_text(page: Document) -> str:
    kind, blocks = page_type(page), blocks_of(readable_copy(page.root))
    posts = thread_blocks(blocks) if kind == "thread" else []
    chosen = posts or main_blocks(blocks, kind)
    INFO.update(kind=kind,blocks=blocks,kept=chosen,how='posts' if posts else 'layout')
    if kind == "story" and len(chosen) <= _LONGEST_STORY:
        story = _story(page)
        if _is_whole(story, chosen):
            INFO['how']='tf'
            return story
    return "\n".join(block.text for block in chosen).replace(INDENT, " ")


def _story(page: Document) -> str:
    """Return trafilatura's text, without its fallbacks. It is best at finding where a story ends."""
    from trafilatura import bare_extraction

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

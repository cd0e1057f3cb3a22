"""Moves the nodes of a tree without losing the text between them, which lxml keeps as tails."""

import re

from lxml import etree

Element = etree._Element

#: The characters that lxml will parse but refuses to have assigned, written to go in a regex's [].
UNSETTABLE = r"\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_UNSETTABLE = re.compile(f"[{UNSETTABLE}]")


def printable(text: str) -> str:
    """Replace the control characters that lxml refuses to have assigned."""
    return _UNSETTABLE.sub(" ", text)


def add_text_before(node: Element, text: str | None) -> None:
    if not text:
        return
    if (previous := node.getprevious()) is not None:
        previous.tail = printable((previous.tail or "") + text)
    elif (parent := node.getparent()) is not None:
        parent.text = printable((parent.text or "") + text)


def detach(node: Element) -> None:
    """Take a node out of its tree, and leave the text that follows it."""
    if (parent := node.getparent()) is not None:
        add_text_before(node, node.tail)
        node.tail = None
        parent.remove(node)


def replace_with_content(node: Element, source: Element) -> None:
    """Put the text and the children of `source`, which may be `node` itself, in place of `node`."""
    add_text_before(node, source.text)
    for child in list(source):
        node.addprevious(child)
    detach(node)


def is_within(node: Element, root: Element, max_depth: int = 250) -> bool:
    """Return whether a node is in the tree of `root`, and no deeper than a parser would nest it."""
    for depth, ancestor in enumerate(node.iterancestors()):
        if ancestor is root or depth >= max_depth:
            return ancestor is root
    return False

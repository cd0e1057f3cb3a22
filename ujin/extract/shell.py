"""Recognises a shell: a page whose content appears only when a browser runs its scripts."""

from lxml import etree

from ujin.extract.document import Document
from ujin.extract.text import content_lines

_IS_LARGE = etree.XPath("boolean(body/descendant::*[300])")
# A script would put the content in a named element that holds no more than "Loading…".
_HAS_MOUNT = etree.XPath(
    "boolean(body//*[self::main or contains(name(), '-') or (@id and (self::div or self::section"
    " or self::ul or self::ol or self::table or self::tbody or self::article))]"
    "[string-length(normalize-space()) < 30][not(.//img)])"
)


def has_scripts(page: Document) -> bool:
    kinds = (script.get("type", "").strip().lower() for script in page.root.iter("script"))
    return any(kind in ("", "module") or "javascript" in kind for kind in kinds)


def is_shell(page: Document) -> bool:
    """Return whether a page is next to empty until its scripts have run."""
    root = page.root
    if not has_scripts(page) or _IS_LARGE(root) or root.find(".//td") is not None:
        return False
    return sum(map(len, content_lines(root))) < (200 if _HAS_MOUNT(root) else 30)

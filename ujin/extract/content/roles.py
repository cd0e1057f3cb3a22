"""Tells what an element is for, by its names and the `roles` of profiles/furniture.yaml."""

from functools import cache, lru_cache

from ujin.config.yamlfile import shipped
from ujin.extract.layout import HEADINGS, terms_in
from ujin.extract.tree import Element

_BOXES = frozenset(["div", "section", "aside", "form", "ul", "ol"])


def names_of(element: Element) -> str:
    """Return an element's classes, and its id unless that may be made from a heading's words."""
    classes, name = element.get("class", ""), element.get("id")
    if not name or element.tag not in _BOXES or any(e.tag in HEADINGS for e in element[:3]):
        return classes
    return f"{classes} {name}"


def roles_of(element: Element) -> frozenset[str]:
    """Return the roles that an element's names give it, such as `comments` or `filters`."""
    return _roles(names_of(element))


@lru_cache(maxsize=8192)
def _roles(names: str) -> frozenset[str]:
    terms = set(terms_in(names))
    return frozenset(role for role, words in _words().items() if not terms.isdisjoint(words))


@cache
def _words() -> dict[str, frozenset[str]]:
    return {role: frozenset(words) for role, words in shipped("furniture")["roles"].items()}

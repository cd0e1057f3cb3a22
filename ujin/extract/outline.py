"""Reads what a crawl needs of every page: its links, its title and a hash of its main text."""

from functools import cache
from itertools import chain
from typing import Any

from ujin.extract.container import lone_containers
from ujin.extract.document import Document
from ujin.extract.noise import content_of, noise
from ujin.extract.text import text_of
from ujin.extract.tree import Element
from ujin.extract.urls import clean_url
from ujin.utils.values import fingerprint

_MAX_LINKS = 20_000
_MAX_LINK_CHARS = 200


def outline(page: Document) -> dict[str, Any]:
    """Return `{title, fingerprint, size, text, links}`. Each link is `[url, text, nofollow]`."""
    region = content_of(page.root)
    text = text_of(region, set(noise(region)))
    return {
        "title": _title(page, region),
        "fingerprint": fingerprint(text),
        "size": len(text),
        "text": text,
        "overrules_container": next(lone_containers(page.root), region) is not region,
        "links": _links(page),
    }


def light_outline(page: Document) -> dict[str, Any]:
    """Return `{title, fingerprint, links}`, for a crawl that need not tell an advert from text."""
    title, text = _title(page, page.container), page.container_text
    return {"title": title, "fingerprint": fingerprint(text), "links": _links(page)}


def _title(page: Document, region: Element) -> str | None:
    titles = chain(page.root.xpath("//head/title"), region.iter("h1"))
    return next(filter(None, (" ".join(text_of(title).split()) for title in titles)), None)


def _links(page: Document) -> list[list[Any]]:
    directives = (page.meta("robots") or "").lower().replace(",", " ").split()
    # An index links to each page many times, with different fragments.
    url_of = cache(lambda href: clean_url(page.resolve(href) or "//"))
    links: dict[str, tuple[str, bool]] = {}
    for link in page.root.iter("a", "area", "frame"):
        if link.get("src" if link.tag == "frame" else "href") is None:
            continue
        href = (link.get("href") or link.get("src") or "").strip()
        url = not href.startswith("#") and url_of(href.partition("#")[0])
        if url and url.startswith("http") and len(links) < _MAX_LINKS:
            words, was_nofollow = links.get(url, ("", True))
            if len(words) < _MAX_LINK_CHARS:
                more = " ".join("".join(link.itertext()).split()) or link.get("title", "")
                words = f"{words} {more}".strip()[:_MAX_LINK_CHARS]
            links[url] = words, was_nofollow and "nofollow" in link.get("rel", "").lower()
    follows_none = not {"nofollow", "none"}.isdisjoint(directives)
    return [[url, words, nofollow or follows_none] for url, (words, nofollow) in links.items()]

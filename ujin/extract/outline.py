"""Reads what a crawl needs of every page: its links, its title and a hash of its main text."""

from typing import Any

from ujin.extract.container import lone_containers
from ujin.extract.document import Document
from ujin.extract.noise import content_of, noise
from ujin.extract.text import text_of
from ujin.extract.urls import clean_url
from ujin.utils.values import fingerprint

_MAX_LINKS = 20_000
_MAX_LINK_CHARS = 200


def outline(page: Document) -> dict[str, Any]:
    """Return `{title, fingerprint, size, links}`, where each link is `[url, text, nofollow]`."""
    directives = (page.meta("robots") or "").lower().replace(",", " ").split()
    links: dict[str, tuple[str, bool]] = {}
    for link in page.root.xpath("//a[@href] | //area[@href] | //frame[@src]"):
        href = (link.get("href") or link.get("src") or "").strip()
        url = not href.startswith("#") and clean_url(page.resolve(href.partition("#")[0]) or "//")
        if url and url.startswith("http") and len(links) < _MAX_LINKS:
            words = " ".join("".join(link.itertext()).split()) or link.get("title", "")
            nofollow = "nofollow" in link.get("rel", "").lower()
            known, was_nofollow = links.get(url, ("", True))
            links[url] = f"{known} {words}".strip()[:_MAX_LINK_CHARS], nofollow and was_nofollow
    region = content_of(page.root)
    text = text_of(region, set(noise(region)))
    titles = (*page.root.xpath("//head/title"), *region.iter("h1"))
    follows_none = not {"nofollow", "none"}.isdisjoint(directives)
    return {
        "title": next(filter(None, (" ".join(text_of(title).split()) for title in titles)), None),
        "fingerprint": fingerprint(text),
        "size": len(text),
        "overrules_container": next(lone_containers(page.root), region) is not region,
        "links": [
            [url, words, nofollow or follows_none] for url, (words, nofollow) in links.items()
        ],
    }

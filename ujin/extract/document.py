"""A page that is parsed once and shared by every extraction mode."""

import threading
from functools import cached_property
from typing import Any

from ujin.extract.decode import decode
from ujin.extract.jsonld import read_jsonld
from ujin.extract.text import absolute, base_url, content_lines, main_content
from ujin.extract.tree import Element, parse_html

_MAX_CACHED_SIZE = 4 * 1024 * 1024
_last = threading.local()


class Document:
    """A page's source and URL, with its tree and metadata made on first use. Never edit them."""

    def __init__(self, source: str, url: str = "") -> None:
        self.source, self.url = source, url
        self._joined: dict[str, str] = {}

    @classmethod
    def of(cls, html: "Source", url: str = "") -> "Document":
        """Return a document for the page, reusing this thread's last one if the page is equal."""
        if isinstance(html, Document):
            return html
        if getattr(_last, "page", None) == (html, url):
            known: Document = _last.document
            return known
        document = cls(html if isinstance(html, str) else decode(html), url)
        if len(html) <= _MAX_CACHED_SIZE:
            _last.page, _last.document = (html, url), document
        return document

    @cached_property
    def root(self) -> Element:
        return parse_html(self.source)

    @cached_property
    def base(self) -> str:
        return base_url(self.root, self.url)

    @cached_property
    def container(self) -> Element:
        """The element that holds the main content, which is the root if no other clearly does."""
        return main_content(self.root)

    @cached_property
    def container_text(self) -> str:
        return "\n".join(content_lines(self.container))

    @cached_property
    def metas(self) -> dict[str, str]:
        """Each meta tag's content, by its name in lower case. The first tag of a name wins."""
        contents: dict[str, str] = {}
        for meta in self.root.iter("meta"):
            if content := " ".join(meta.get("content", "").split()):
                for attribute in ("property", "name", "http-equiv", "itemprop"):
                    if name := meta.get(attribute):
                        contents.setdefault(name.strip().lower(), content)
        return contents

    @cached_property
    def jsonld(self) -> list[dict[str, Any]]:
        scripts = (s for s in self.root.iter("script") if "ld+json" in s.get("type", "").lower())
        return [item for script in scripts for item in read_jsonld(script.text or "")]

    @cached_property
    def relations(self) -> list[tuple[list[str], Element]]:
        """Each `<link>` element, with the words of its `rel` attribute."""
        return [(link.get("rel", "").lower().split(), link) for link in self.root.iter("link")]

    def meta(self, *names: str) -> str | None:
        return next(filter(None, map(self.metas.get, names)), None)

    def resolve(self, href: str | None) -> str | None:
        """Return `href` as an absolute URL, or None if it is no web address (`javascript:`)."""
        if not href or not (href := href.strip()):
            return None
        if not href.startswith(("https://", "http://")) or not href.isprintable():
            href = self._absolute(href)
        scheme, colon, _ = href.partition("/")[0].partition(":")
        if not colon:  # Still relative: either there is no base, or joining to it failed.
            return None if self.base.startswith(("https://", "http://")) else href
        return href if scheme.lower() in ("http", "https") else None

    def _absolute(self, href: str) -> str:
        """Join a link to the base. A long page links to the same few pages many times."""
        address, _, fragment = href.partition("#")
        if not (fragment and href.isprintable()):
            return absolute(href, self.base)
        if address not in self._joined:
            self._joined[address] = absolute(f"{address}#x", self.base).removesuffix("x")
        return self._joined[address] + fragment


Source = str | bytes | Document

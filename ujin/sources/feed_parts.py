"""Cuts an XML feed into its entries, so that those which were read before need no parsing.

feedparser takes about a quarter of a millisecond for an entry, and a long feed differs from its
last version in only a few of them.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple, Self

_ENTRY_TAG = re.compile(
    rb"<(?:!\[CDATA\[.*?(?:\]\]>|\Z)|!--.*?(?:-->|\Z)|(/?)(?:item|entry)(?:\s[^<>]*+)?>)", re.DOTALL
)
#: What, outside the entries, bears on how each of them is read.
_SETTING = re.compile(
    rb"<(?:\?xml|!DOCTYPE|!ENTITY|rss|feed|channel)[^<>]*+|<(?:\w+:)?language[^<>]*+>[^<]*+"
    rb"""|\s(?:xmlns[\w:.-]*+|(?:xml:)?(?:base|lang))\s*+=\s*+(?:"[^"]*+"|'[^']*+')""",
    re.IGNORECASE,
)


class FeedParts(NamedTuple):
    """A feed's bytes, and where in them each entry is."""

    body: bytes
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, body: bytes) -> Self | None:
        """Cut a feed, unless it has no entries, or they are nested, unclosed or not in a row."""
        spans, start = list[tuple[int, int]](), None
        for tag in _ENTRY_TAG.finditer(body):
            if tag[1] is None:
                continue
            if bool(tag[1]) == (start is None):
                return None
            if start is not None:
                spans.append((start, tag.end()))
                start = None
            elif spans and body[spans[-1][1] : tag.start()].strip():
                return None
            else:
                start = tag.start()
        return cls(body, spans) if spans and start is None else None

    @property
    def settings(self) -> list[bytes]:
        """The feed's format, namespaces, base URL and language."""
        return _SETTING.findall(self.with_only([]))

    def hashes(self) -> list[bytes]:
        """Return a hash of the bytes of each entry."""
        return [blake2b(self.body[a:b], digest_size=16).digest() for a, b in self.spans]

    def with_only(self, positions: Iterable[int]) -> bytes:
        """Return the feed with just the entries at these positions."""
        entries = (self.body[slice(*self.spans[position])] for position in positions)
        return b"".join([self.body[: self.spans[0][0]], *entries, self.body[self.spans[-1][1] :]])

"""Parses the queries of `ujin feeds search`."""

import re

from ujin.errors import ConfigError
from ujin.store.items import Match

_COLUMNS = {name: name for name in ("title", "summary", "author", "published")}
_COLUMNS |= {"link": "items.url", "url": "items.url", "source": "sources.name"}
_COLUMNS |= {"description": "summary", "date": "published"}
_TERM = re.compile(r"\s*(\w+)\s*(==?)(.*)", re.DOTALL)


def matches_of(query: str) -> list[Match]:
    """Parse a query such as `title=tide & author==Ann`.

    `=` finds a part of a field and `==` the whole. Bare words are parts in titles and summaries.
    """
    if re.search(r"\|\s*\w+\s*=", query):
        raise ConfigError("a search has & for 'and', but no 'or'")
    matches: list[Match] = []
    for term in filter(str.strip, re.split(r"&(?=\s|\w+\s*=)", query)):
        if (parts := _TERM.fullmatch(term)) is None:
            matches += (Match(("title", "summary"), word) for word in term.split())
        elif (name := parts[1].lower()) in _COLUMNS:
            matches.append(Match([_COLUMNS[name]], parts[3].strip().strip("\"'"), parts[2] == "=="))
        else:
            known = ", ".join(sorted(_COLUMNS))
            raise ConfigError(f"entries have no field {name!r}; they have {known}")
    return matches[:50]

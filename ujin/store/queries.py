"""Turns what people type into a search box into FTS5 terms, with no text passed on as syntax."""

import re
from typing import NamedTuple

_MAX_TERMS = 32
_TERM = re.compile(r'(-?)(?:["\u201c]([^"\u201d]*)["\u201d]?|([^\s"\u201c]+))(\*?)')
# Scripts with no spaces, where FTS5 would take a whole sentence for one word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
# A prefix of under three characters matches much of the index, and would hold up all other work.
_STEM = re.compile(r"[^\W_]{3}[\W_]*$")
GAP = "\u200b"


class Query(NamedTuple):
    #: A page must match every wanted term and no unwanted term.
    wanted: list[str]
    unwanted: list[str]


def indexable(text: str) -> str:
    """Put a zero-width space around each character of an unspaced script, to make it a word."""
    return _UNSPACED.sub(rf"{GAP}\g<0>{GAP}", storable(text))


def storable(text: str) -> str:
    return _UNSTORABLE.sub(" ", text)


def parse_query(text: str) -> Query:
    """Parse words, "a phrase", `prefix*`, `a OR b`, and `-word` or `NOT word`."""
    query, operator = Query([], []), None
    terms = _TERM.findall(storable(text))[:_MAX_TERMS]
    for number, (minus, phrase, word, star) in enumerate(terms, 1):
        is_between = number < len(terms) and (query.wanted or word == "NOT")
        if word in ("AND", "OR", "NOT") and is_between and not minus:
            operator = word
            continue
        if not re.search(r"[^\W_]", words := phrase or word):
            continue
        is_prefix = (star or word.endswith("*")) and _STEM.search(words)
        term = f'"{indexable(words)}"{"*" if is_prefix else ""}'
        if (minus and not word.startswith("-")) or operator == "NOT":
            query.unwanted.append(term)
        elif operator == "OR" and query.wanted:
            query.wanted[-1] += f" OR {term}"
        else:
            query.wanted.append(term)
        operator = None
    return query

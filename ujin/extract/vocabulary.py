"""Finds the phrases of profiles/shopping.yaml in a text, in any of that file's languages."""

import re
from functools import cache
from typing import NamedTuple
from unicodedata import normalize

from ujin.config.yamlfile import shipped

# These alphabets put spaces between words. A phrase in another script may start or end anywhere.
_LETTER = r"[a-z\u00df-\u06ff]"
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_PUNCTUATION = str.maketrans({"-": " ", "_": " ", "\u2019": "'"})
_WILDCARDS = {"*": f"{_LETTER}*+", "N": r"(?<!\d)\d++\+?", " … ": r" (?:[\w']++ ){0,3}"}


class Phrase(NamedTuple):
    """A phrase that was found: its section of the file, and its place in the folded text."""

    meaning: str
    start: int
    end: int


def fold(text: str) -> str:
    """Return a text without the case, accents and hyphens that do not count in a phrase."""
    bare = normalize("NFC", _ACCENTS.sub("", normalize("NFKD", text.casefold())))
    return " ".join(bare.translate(_PUNCTUATION).split())


def says(meaning: str, text: str) -> bool:
    """Return whether a text has a phrase with this meaning."""
    return _pattern(meaning).search(fold(text)) is not None


def find_phrases(folded: str, *meanings: str) -> list[Phrase]:
    """Return the phrases with these meanings in order. Of two that overlap, the longer is kept."""
    found = (Phrase(m, *match.span()) for m in meanings for match in _pattern(m).finditer(folded))
    kept: list[Phrase] = []
    for phrase in sorted(found, key=lambda phrase: phrase.start - phrase.end):
        if all(phrase.end <= other.start or other.end <= phrase.start for other in kept):
            kept.append(phrase)
    return sorted(kept, key=lambda phrase: phrase.start)


@cache
def _pattern(meaning: str) -> re.Pattern[str]:
    phrases = {p.strip() for line in shipped("shopping")[meaning].values() for p in line.split(",")}
    patterns = map(_as_regex, sorted(phrases, key=lambda phrase: (-len(phrase), phrase)))
    edge = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"
    return re.compile(f"{edge}(?:{'|'.join(patterns)}){edge}")


def _as_regex(phrase: str) -> str:
    parts = re.split(r"(\*|N| … )", phrase)
    return "".join(
        _WILDCARDS.get(part) or " ".join(re.escape(fold(word)) for word in part.split(" "))
        for part in parts
    )

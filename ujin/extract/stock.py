"""Reads whether a product is in stock, from a value of schema.org or from a shop's own words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ujin.extract.vocabulary import Phrase, find_phrases, fold, says

# The values of schema.org, OpenGraph and product feeds, reduced to their letters and digits.
_VALUES = {
    **dict.fromkeys(["instock", "instoreonly", "onlineonly", "limitedavailability"], True),
    **dict.fromkeys(["madetoorder", "availablefororder", "true", "yes"], True),
    **dict.fromkeys(["outofstock", "soldout", "discontinued", "reserved", "pending"], False),
    **dict.fromkeys(["preorder", "presale", "backorder", "onbackorder", "notavailable"], False),
    **dict.fromkeys(["notinstock", "oos", "false", "no", "0"], False),
}
_VOCABULARY = re.compile(r"^(?:\S*schema\.org/|schema:)", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[.,](?!\d)|[;!?()|/\n·•。、\uff0c\uff01\u2013\u2014]| - |\bbut\b")
_ZERO = re.compile(r"(?<![\d.,])0(?![\d.,%])")
_MEANINGS = ("no_statement", "sold_out", "later", "notify", "in_stock", "buy")
_MAX_CHARS = 300


class StockStatement(NamedTuple):
    """What one clause says of the stock. Statements sort with the most telling first."""

    #: Whether it is about another way to buy, as "not available for pickup" is.
    elsewhere: bool
    #: Whether it only implies the stock, as the words on a button do.
    implied: bool
    position: int
    in_stock: bool
    #: The section of profiles/shopping.yaml that its phrase is in.
    meaning: str


def availability(text: object) -> bool | None:
    """Return whether a text says that a product is in stock, or None if it does not say."""
    words = _VOCABULARY.sub("", "" if text is None else str(text).strip())
    if (known := _VALUES.get(re.sub(r"[\W_]", "", words.lower()))) is not None:
        return known
    statement = stock_statement(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words))
    return statement.in_stock if statement else None


def stock_statement(text: str) -> StockStatement | None:
    """Return the main statement of a text, since what follows it is usually a remark."""
    return min(_statements(text[:_MAX_CHARS]), default=None)


def _statements(text: str) -> Iterator[StockStatement]:
    for position, clause in enumerate(_CLAUSE_END.split(text.replace(":\n", ": "))):
        label, _, value = fold(clause).partition(":")
        # In "Available: sold out" the first word is only a label, but not in "Available: 3".
        folded = value if find_phrases(value, *_MEANINGS) else label + value
        phrases = [p for p in find_phrases(folded, *_MEANINGS) if p.meaning != "no_statement"]
        # "Available to pre-order" is not in stock.
        phrases.sort(key=lambda phrase: (phrase.meaning != "later", _is_implied(phrase)))
        for phrase in phrases:
            if (in_stock := _verdict(folded, phrase)) is not None:
                elsewhere = says("elsewhere", clause) and "online" not in folded
                implied = _is_implied(phrase)
                yield StockStatement(elsewhere, implied, position, in_stock, phrase.meaning)
                break


def _is_implied(phrase: Phrase) -> bool:
    return phrase.meaning in ("buy", "notify")


def _verdict(clause: str, phrase: Phrase) -> bool | None:
    """Return what a phrase means among the words around it."""
    before, after = clause[: phrase.start], clause[phrase.end :].strip()
    if says("condition", before):
        return None
    near = " ".join(before.split()[-3:])
    is_denied = says("negation", near) or (" " not in after and says("negation", after))
    if phrase.meaning in ("in_stock", "buy"):
        counted = f"{near} {clause[phrase.start : phrase.end]} {after.partition(' ')[0]}"
        return not (is_denied or _ZERO.search(counted))
    return None if is_denied else False

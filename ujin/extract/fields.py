"""The `fields` option: named values, each read from an element by a selector and given a type."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from ujin.config import Config, Text, listed
from ujin.extract.dates import find_date
from ujin.extract.document import Document
from ujin.extract.images import real_address
from ujin.extract.numerals import number_text
from ujin.extract.prices import parse_amount, price_in
from ujin.extract.text import is_hidden, text_of
from ujin.extract.tree import XPATH, Element, checked_selector, select

# An XPath that starts with // would give every item the value of the page's first item.
_FROM_ROOT = re.compile(r"""("[^"]*"|'[^']*')|((?:^|[(|,])\s*)(?=//)""")


def _css(selector: str) -> str:
    is_xpath = selector.lstrip("( ").startswith(("/", "./", "../", "@"))
    return _xpath(selector) if is_xpath else checked_selector(selector)


def _xpath(path: str) -> str:
    relative = _FROM_ROOT.sub(lambda m: m[1] or f"{m[2]}.", path.removeprefix(XPATH).strip())
    return checked_selector(XPATH + relative)


#: These types take one selector or a list of fallbacks. An XPath is relative to the item.
Css = Annotated[tuple[Annotated[Text, AfterValidator(_css)], ...], BeforeValidator(listed)]
XPath = Annotated[tuple[Annotated[Text, AfterValidator(_xpath)], ...], BeforeValidator(listed)]


class FieldRule(Config):
    """Says where one field is within an item, and which type its value has."""

    selector: Css = ()
    xpath: XPath = ()
    attr: Text | None = None
    type: Literal["text", "number", "price", "date", "url"] | None = None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if not (self.selector or self.xpath or self.attr):
            raise ValueError("should have a selector, an xpath or an attr")
        return self

    def matches(self, item: Element) -> list[Any]:
        """Return the rule's visible matches in `item`. With no selector, `item` is the match."""
        selectors = self.xpath or self.selector
        matches = list(each_match(item, selectors)) if selectors else [item]
        if self.attr:
            values = (match.get(self.attr) for match in matches if not isinstance(match, str))
            return [value for value in values if value is not None]
        # A template keeps its "Sold out" in place, hidden until it is true.
        return [m for m in matches if isinstance(m, str) or not is_hidden(m) or is_hidden(item)]

    def value(self, matches: Iterable[Any], page: Document, date_format: str | None = None) -> Any:
        """Return the typed value of the first match that has a value."""
        values = (self._typed(match, page, date_format) for match in matches)
        return next((value for value in values if value not in (None, "")), None)

    def _typed(self, match: Any, page: Document, date_format: str | None) -> Any:
        match self.type:
            case "price":
                return as_number(price.amount) if (price := price_in(match)) else None
            case "number":
                text = match if isinstance(match, str) else number_text(match, price=False)
                amount = parse_amount(words(text or match))
                return None if amount is None else as_number(amount)
            case "date":
                return find_date(written_date(match), date_format)
            case "url":
                return address(match, page)
        return words(match)


def _rule(value: Any) -> Any:
    if isinstance(value, FieldRule):
        return value
    return FieldRule.parse(value if isinstance(value, Mapping) else {"selector": value})


Fields = dict[Text, Annotated[FieldRule, BeforeValidator(_rule)]]


def each_match(root: Element, selectors: Iterable[str]) -> Iterator[Any]:
    return (match for selector in selectors for match in select(root, selector))


def first_matches(root: Element, selectors: Iterable[str]) -> list[Any]:
    """Return the matches of the first selector that matches anything."""
    return next(filter(None, (select(root, selector) for selector in selectors)), [])


def words(match: Any) -> str:
    if not isinstance(match, str):
        match = text_of(match) or match.get("content") or match.get("alt") or ""
    return " ".join(match.split())


def written_date(match: Any) -> str:
    if isinstance(match, str):
        return words(match)
    return words(match.xpath("string(descendant-or-self::*/@datetime)") or match)


def address(match: Any, page: Document) -> str | None:
    """Return the absolute URL that a link leads to, or that an image is loaded from."""
    if not isinstance(match, str):
        if match.tag == "img":
            return real_address(match, page)
        own = match.get("href") or match.get("src") or match.get("content")
        match = own or match.xpath("string((ancestor::a | .//a)/@href)")
    return None if match.strip() == "#" else page.resolve(match)


def as_number(amount: Decimal) -> int | float:
    return int(amount) if amount == amount.to_integral_value() else float(amount)

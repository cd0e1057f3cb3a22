"""Reads the items of a list page, by rules that say where each item and its parts are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from ujin.config import Config, Text, Url, listed, section
from ujin.errors import Broken
from ujin.extract.dates import find_date
from ujin.extract.document import Document
from ujin.extract.fields import (
    Css,
    Fields,
    XPath,
    address,
    each_match,
    first_matches,
    words,
    written_date,
)
from ujin.extract.prices import price_in
from ujin.extract.text import text_of
from ujin.extract.tree import XPATH, Element

Item = dict[str, Any]

_HEADINGS = ("h1", "h2", "h3", "h4")
_LINKS = (f"{XPATH}self::a", *(f"{heading} a" for heading in _HEADINGS), "a")
_OTHER_NAMES = {"item": "entry", "link": "url", "date": "published"}


def _strptime(date_format: str) -> str:
    if "%" not in date_format:
        raise ValueError("should be a strptime format, such as %d/%m/%Y")
    return date_format


class ItemRules(Config):
    """The selectors for an item and for each of its parts. An XPath overrules a CSS selector."""

    item_selector: Css = ()
    item_xpath: XPath = ()
    entry_selector: Css = ()
    entry_xpath: XPath = ()
    link_selector: Css = ()
    link_xpath: XPath = ()
    url_selector: Css = ()
    url_xpath: XPath = ()
    title_selector: Css = ()
    title_xpath: XPath = ()
    summary_selector: Css = ()
    summary_xpath: XPath = ()
    content_selector: Css = ()
    content_xpath: XPath = ()
    author_selector: Css = ()
    author_xpath: XPath = ()
    guid_selector: Css = ()
    guid_xpath: XPath = ()
    date_selector: Css = ()
    date_xpath: XPath = ()
    published_selector: Css = ()
    published_xpath: XPath = ()
    date_format: Annotated[Text, AfterValidator(_strptime)] | None = None
    fields: Fields | None = None

    def where(self, name: str) -> tuple[str, ...]:
        names = [name, *filter(None, [_OTHER_NAMES.get(name)])]
        given = (getattr(self, f"{one}_{how}") for how in ("xpath", "selector") for one in names)
        return next(filter(None, given), ())


class Pagination(Config):
    next_selector: Css = ()
    next_xpath: XPath = ()
    next_attribute: Text = "href"
    max_pages: PositiveInt = 1

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if not (self.next_selector or self.next_xpath):
            raise ValueError("should have a next_selector or a next_xpath")
        return self

    def next_url(self, page: Document) -> str | None:
        for match in each_match(page.root, self.next_xpath or self.next_selector):
            if not isinstance(match, str):
                match = match.get(self.next_attribute, match)
            if url := address(match, page):
                return url
        return None


class ScrapeRules(ItemRules):
    """The rules for a whole list: its items, their number, and the way to the next page."""

    list_url: Url | None = None
    limit: PositiveInt | None = None
    max_items: PositiveInt | None = None
    alternates: Annotated[
        tuple[Annotated[ItemRules, section(ItemRules)], ...], BeforeValidator(listed)
    ] = ()
    pagination: Annotated[Pagination, section(Pagination)] | None = None

    @property
    def most_items(self) -> int | None:
        return self.limit or self.max_items


class Listing:
    """Collects the items of one list from its pages, which are added in order."""

    def __init__(self, rules: ScrapeRules) -> None:
        self._rules = rules
        self._items: dict[object, Item] = {}
        self._containers = self.pages = 0
        #: Whether the last page that pagination led to had no item.
        self.ends_blank = False
        #: For each field of the type `price`, the currencies that its values name.
        self.currencies = defaultdict[str, set[str]](set)
        self._fields_seen: set[str] = set()
        self._visited: set[str] = set()

    @property
    def items(self) -> list[Item]:
        return self.all_items[: self._rules.most_items]

    @property
    def all_items(self) -> list[Item]:
        """Every item on the pages that were read, including the items beyond the limit."""
        return list(self._items.values())

    def add(self, page: Document) -> str | None:
        """Read a page, and return the URL of the next page if the rules call for one."""
        rules, pagination = self._rules, self._rules.pagination
        if page.url in self._visited:  # past its end, a list may lead back to its start
            return None
        self.pages += 1
        self._visited.add(page.url)
        taken = set[Element]()
        overrides: list[list[ItemRules]] = [[], *([one] for one in rules.alternates)]
        for sets in ([*override, rules] for override in overrides):
            for element in _containers(page, sets):
                self._containers += 1
                if element not in taken and (item := self._read(element, page, sets)):
                    taken.add(element)
                    name = repr(item) if _fields(sets) else item["url"]
                    self._items.setdefault(name, item)
        self.ends_blank = self.pages > 1 and not taken
        is_full = rules.most_items and len(self._items) >= rules.most_items
        if not pagination or self.pages >= pagination.max_pages or is_full:
            return None
        url = (pagination.next_url(page) or "").partition("#")[0]
        return url if url and url not in self._visited else None

    def check(self) -> None:
        """Raise `Broken` if a selector matched nothing in the whole list."""
        rules = self._rules
        if not self._containers:
            selector = _shown(rules.where("item") or ["article"])
            hint = "" if rules.where("item") else "; say what an item is in item_selector"
            raise Broken(f"the selector {selector} matches nothing{hint}")
        for name, rule in (rules.fields or {}).items():
            if name not in self._fields_seen:
                selector = _shown(rule.xpath or rule.selector or [f"@{rule.attr}"])
                raise Broken(
                    f"the field {name!r} ({selector}) has no {rule.type or 'text'} in any item;"
                    " allow_empty accepts that"
                )
        if not self._items:
            raise Broken(f"none of the {self._containers} items has a link; `fields` needs none")

    def _read(self, element: Element, page: Document, sets: Sequence[ItemRules]) -> Item | None:
        date_format = next(filter(None, (rules.date_format for rules in sets)), None)
        if not (fields := _fields(sets)):
            return _article(element, page, sets, date_format)
        item = {}
        for name, rule in fields.items():
            matches = rule.matches(element)
            item[name] = rule.value(matches, page, date_format)
            if rule.type == "price" and (price := next(filter(None, map(price_in, matches)), None)):
                self.currencies[name] |= {price.currency} if price.currency else set()
        filled = {name for name, value in item.items() if value is not None}
        self._fields_seen |= filled
        return item if filled else None  # such as the head of a table


def _where(name: str, sets: Sequence[ItemRules]) -> tuple[str, ...]:
    return next(filter(None, (rules.where(name) for rules in sets)), ())


def _fields(sets: Sequence[ItemRules]) -> Fields:
    return {name: rule for rules in sets[::-1] for name, rule in (rules.fields or {}).items()}


def _containers(page: Document, sets: Sequence[ItemRules]) -> Iterator[Element]:
    matches = first_matches(page.root, _where("item", sets) or ["article"])
    return (match for match in matches if not isinstance(match, str))


def _article(
    element: Element, page: Document, sets: Sequence[ItemRules], date_format: str | None
) -> Item | None:
    def find(name: str, *usual: str) -> Iterator[Any]:
        return each_match(element, _where(name, sets) or usual)

    links = ((link, address(link, page)) for link in find("link", *_LINKS))
    link, url = next((pair for pair in links if pair[1]), (None, None))
    if url is None:
        return None
    title = next(filter(None, map(words, find("title", *_HEADINGS))), None)
    raw = next(filter(None, map(written_date, find("date"))), None)
    texts = (
        m if isinstance(m, str) else text_of(m)
        for m in first_matches(element, _where("content", sets))
    )
    item = {
        "url": url,
        "title": title or (None if isinstance(link, str) else words(link)),
        "summary": next(filter(None, map(words, find("summary"))), None),
        "content": "\n".join(filter(None, map(str.strip, texts))),
        "author": next(filter(None, map(words, find("author"))), None),
        "guid": next(filter(None, map(words, find("guid"))), None),
        "published": find_date(raw, date_format),
        "published_raw": raw,
    }
    return {name: value for name, value in item.items() if value}


def _shown(selectors: Sequence[str]) -> str:
    return " or ".join(repr(selector.removeprefix(XPATH)) for selector in selectors)

"""Reads prices and other numbers, with the separators and currency signs of any locale."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from ujin.extract.jsonld import names_in, objects_in, types_of
from ujin.extract.numerals import number_text
from ujin.extract.text import text_of
from ujin.extract.tree import Element

# Each of these signs stands for one currency. A sign comes before any that it contains.
_SIGNS = {
    "US$": "USD", "CA$": "CAD", "CDN$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD",
    "NZ$": "NZD", "HK$": "HKD", "MX$": "MXN", "NT$": "TWD", "R$": "BRL", "S$": "SGD",
    "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₴": "UAH",
    "₪": "ILS", "₫": "VND", "₱": "PHP", "₦": "NGN", "฿": "THB", "zł": "PLN", "Kč": "CZK",
    "Ft": "HUF", "lei": "RON", "円": "JPY", "원": "KRW",
    "₸": "KZT", "тг": "KZT", "грн": "UAH", "лв": "BGN", "Lei": "RON", "LEI": "RON",
    "Euro": "EUR", "euros": "EUR", "euro": "EUR", "Eur": "EUR",
    "Rp": "IDR", "RM": "MYR", "TL": "TRY", "S/": "PEN",
    "\u062f.\u0625": "AED", "\u0631.\u0633": "SAR", "\u0440\u0443\u0431": "RUB",
}  # fmt: skip
# Several currencies share each of these signs. The shop's own is taken, or else the first.
_SHARED = {
    "$": ("USD", "CAD", "AUD", "NZD", "MXN", "SGD", "HKD", "ARS", "CLP", "COP", "TWD"),
    "¥": ("JPY", "CNY"),
    "元": ("CNY", "TWD", "HKD"),
    "\u0440.": ("RUB", "BYN"),
    "kr": ("SEK", "NOK", "DKK", "ISK"),
    "Rs": ("INR", "PKR", "LKR", "NPR"),
}
_THOUSANDTHS = ("BHD", "JOD", "KWD", "OMR", "TND")
_CODES = {
    *_SIGNS.values(),
    *(code for codes in _SHARED.values() for code in codes),
    *_THOUSANDTHS,
    *("AED", "BGN", "CHF", "EGP", "KES", "MAD", "PEN", "QAR", "SAR", "ZAR"),
}
_MARKS = "|".join(map(re.escape, [*sorted(_CODES), *_SIGNS, *_SHARED]))
_CURRENCY = re.compile(rf"(?<![A-Za-z\u0400-\u04ff])(?:{_MARKS})(?![A-Za-z])")
_MARK_BEFORE = re.compile(rf"(?:(?:US|CA|AU|NZ|HK|NT|C) \$|{_CURRENCY.pattern})\.? ?$")
_MARK_AFTER = re.compile(rf"(?:[.,:] ?[-\u2013\u2014]{{1,2}})?(?:(?! \W\d) )?({_CURRENCY.pattern})")
# Spaces group thousands only before any other separator: "5,99 500 g" is not one number.
_NUMBER = re.compile(r"(?:(?<![\w/])[.,])?\d++(?: \d{3}(?!\d))*+(?:[.,^]\d++)*+(?! ?%)")
_IN_HUNDREDTHS = re.compile(r"(?<![\d.,])(\d\d?) ?(¢|p\b)")
_SEPARATORS = str.maketrans({"\u066b": ".", "\u066c": ",", "'": "", "\u2019": ""})
_RAISED = re.compile(r"[⁰¹²³⁴-⁹]+")
_MAX_CHARS = 300
_STRUCK = ("del", "s", "strike")
_OLD_LOOK = re.compile(
    r"line-through|strike|(?<![a-z])(?<!no-)(?<!has-)(?:old|was|compare|rrp|msrp)(?![a-z])"
    r"|(?:old|was|compare(?:-?at)?|original)-?price|price-?original",
    re.IGNORECASE,
)
_OLD_WORDS = re.compile(r"(?:original|old|list|previous) price|was\b|rrp\b|msrp\b", re.IGNORECASE)
_SAVING = re.compile(r"\b(?:you )?save:? \W{0,2}\d[\d.,]* ?[%€]?(?=.*\d)", re.IGNORECASE)
_NEGATIVE = re.compile(r"(?<![\w.,])[-\u2212]\W?\d")


class Price(NamedTuple):
    amount: Decimal
    currency: str | None

    @property
    def cents(self) -> int:
        """The amount in hundredths, even for a currency that is not divided into a hundred."""
        return int((self.amount * 100).to_integral_value("ROUND_HALF_UP"))


def parse_price(text: str, currency: str | None = None) -> Price | None:
    """Return the first price in `text`. The shop's `currency` applies if the text names none."""
    from price_parser.parser import parse_number

    text = plain_digits(text[:_MAX_CHARS])
    text = re.sub(r"(?i)^.*\bwas\b.*\bnow\b", "", text)
    text = _SAVING.sub("", text)
    if not _CURRENCY.search(text):
        text = _IN_HUNDREDTHS.sub(lambda m: f"{'£' if m[2] == 'p' else '$'}0.{m[1]:0>2}", text)
    numbers = [match for match in _NUMBER.finditer(text) if len(match[0]) <= 24]
    marks = list(_CURRENCY.finditer(text))
    if not numbers:
        return None

    def gap(number: re.Match[str]) -> int:
        spaces = (max(m.start() - number.end(), number.start() - m.end()) for m in marks)
        return max(2, min(spaces, default=0))

    number = min(numbers, key=gap)[0]  # in "2 for $10", the one by the sign
    code = _code([mark[0] for mark in marks], currency)
    whole, raised, cents = number.partition("^")
    if raised and len(cents) == 2 and not re.search(r"[.,]\d\d$", whole):
        return Price(Decimal(f"{re.sub(r'[^0-9]', '', whole)}.{cents}"), code)
    last = re.search(r"([.,])\d{3}$", whole)
    is_fraction = last and (code in _THOUSANDTHS or re.match(r"0?[.,]", whole))
    amount = parse_number(whole, last[1] if last and is_fraction else None)
    return None if amount is None else Price(amount, code)


def may_name_a_currency(text: str) -> bool:
    """Return False if `parse_price` would find no currency, in a fraction of its time."""
    text = plain_digits(text[:_MAX_CHARS])
    return bool(_CURRENCY.search(text) or _IN_HUNDREDTHS.search(text))


def plain_digits(text: str) -> str:
    """Return a text with its digits, separators and raised cents each spelt in one way."""
    text = unicodedata.normalize("NFKC", _RAISED.sub(_cents_or_footnote, text))
    text = " ".join(text.translate(_SEPARATORS).split())
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    return re.sub(r"(?<=\d) ?€ ?(\d\d)(?![\d.,]| ?[%€])", r"^\1 €", text)  # 19€99


def find_prices(text: str, usual: str | None) -> Iterator[tuple[Price, int, int]]:
    """Yield each number in `plain_digits` text, with its start and end and any currency by it."""
    end = 0
    for number in _NUMBER.finditer(text):
        before = _MARK_BEFORE.search(text, end, number.start())
        after = None if before else _MARK_AFTER.match(text, number.end())
        start, end = (before or number).start(), (after or number).end()
        mark = before[0].replace(" ", "") if before else after[1] if after else ""
        if price := parse_price(f"{number[0]} {mark}", usual if mark else None):
            yield price, start, end


def _cents_or_footnote(raised: re.Match[str]) -> str:
    """Mark two raised digits after a number as its cents, and drop any other raised digits."""
    before = raised.string[: raised.start()]
    if len(raised[0]) != 2 or not re.search(r"\d[.,]?$", before):
        return " "
    return f"^{raised[0]}" if before[-1].isdecimal() else raised[0]


def price_in(match: Any, usual: str | None = None) -> Price | None:
    """Return the price in an element or a text, passing over a sale's struck-out old price."""
    if isinstance(match, str):
        return parse_price(match, usual)
    if is_struck(match) or next(match.iterancestors(*_STRUCK), None) is not None:
        return None
    former = {e for e in match.iterdescendants("*") if is_struck(e) or _is_said_to_be_old(e)}
    struck = set(match.iterdescendants(*_STRUCK))
    texts = number_text(match, former), number_text(match, struck), match.get("content", "")
    return next(filter(None, (parse_price(text, usual) for text in texts)), None)


def is_struck(element: Element) -> bool:
    """Return whether an element's tag, class or style marks it as an old price."""
    looks = f"{element.get('class', '')} {element.get('style', '')}"
    return element.tag in _STRUCK or _OLD_LOOK.search(looks) is not None


def _is_said_to_be_old(element: Element) -> bool:
    """Return whether a price is labelled as old for screen readers, which see no strike-out."""
    text = text_of(element)
    return _OLD_WORDS.match(text) is not None and len(_NUMBER.findall(text)) == 1


def offered_price(offer: dict[str, Any], usual: str | None) -> Price | None:
    """Return the price of a schema.org Offer. `usual` is the shop's currency."""
    specified = (s for s in objects_in(offer.get("priceSpecification")) if _is_for_anyone(s))
    for source in sorted([offer, *specified], key=_price_rank):
        text = str(source.get("price") or source.get("lowPrice") or "")
        stated = names_in(source.get("priceCurrency") or offer.get("priceCurrency"))
        # schema.org says that a full stop is the decimal point, so 1.249 is not in doubt.
        is_plain = re.fullmatch(r"\d{1,15}(\.\d+)?", text, re.ASCII)
        if price := Price(Decimal(text), usual) if is_plain else parse_price(text, usual):
            return price._replace(currency=stated[0].upper()) if stated else price
    return None


def _price_rank(source: dict[str, Any]) -> int:
    """Put a sale price first, and last a list price or a price for each unit of weight."""
    kind = "".join(names_in(source.get("priceType"), "@id")).lower()
    if kind.endswith("saleprice") and "validThrough" not in source:  # a dated sale may be over
        return 0
    if kind and not kind.endswith("saleprice"):
        return 3
    return 2 if "referenceQuantity" in source else 1


def _is_for_anyone(specification: dict[str, Any]) -> bool:
    """Return whether a price is of the whole product, and needs no membership."""
    conditions = ("validForMemberTier", "priceComponentType", "billingDuration")
    is_fee = any(kind.endswith("ChargeSpecification") for kind in types_of(specification))
    return not (is_fee or any(map(specification.get, conditions)))


def parse_amount(text: str) -> Decimal | None:
    """Return the first number, which may be negative or a percentage. A lone "." is decimal."""
    text = text[:_MAX_CHARS].replace("%", " ")
    if re.fullmatch(r"-?\d{1,15}(\.\d{1,20})?[eE][-+]?\d\d?", text.strip(), re.ASCII):
        return Decimal(text)
    digits = re.search(r"[.,]?\d[\d.,]*(?:\^\d\d(?!\d))?", text)
    if digits is None or (price := parse_price(text)) is None:
        return None
    is_plain = re.fullmatch(r"\d{1,15}\.\d{1,15}\.?", digits[0]) and not _CURRENCY.search(text)
    amount = Decimal(digits[0].rstrip(".")) if is_plain else price.amount
    return -amount if _NEGATIVE.search(text[: digits.end()]) else amount


def _code(marks: list[str], usual: str | None) -> str | None:
    for mark in marks:
        if mark not in _SHARED:
            return _SIGNS.get(mark, mark)
    return _SHARED[marks[0]][0] if marks and usual not in _SHARED[marks[0]] else usual
